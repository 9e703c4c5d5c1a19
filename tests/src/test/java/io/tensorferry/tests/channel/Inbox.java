package io.tensorferry.tests.channel;

import static io.tensorferry.tests.channel.Rig.PATIENCE;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Deque;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** An actor that keeps what it is told, for a test's thread to take by type. */
class Inbox<T> {
  private final ActorRef<Object> actor;
  private final List<T> history = new ArrayList<>();
  private final Deque<T> untaken = new ArrayDeque<>();

  /** The first of each class, since a search of a long history at each arrival is quadratic. */
  private final Map<Class<?>, T> firsts = new LinkedHashMap<>();

  private record Marker(CompletableFuture<Void> reached) {}

  private record Stop() {}

  @SuppressWarnings("unchecked")
  Inbox(Rig rig) {
    actor =
        rig.spawn(
            Behaviors.receiveMessage(
                message -> {
                  if (message instanceof Stop) {
                    return Behaviors.stopped();
                  } else if (message instanceof Marker marker) {
                    marker.reached.complete(null);
                  } else {
                    add((T) message);
                  }
                  return Behaviors.same();
                }),
            Props.empty());
  }

  ActorRef<T> ref() {
    return actor.narrow();
  }

  void stop() {
    actor.tell(new Stop());
  }

  /** Waits until all that the actor was told before this call can be taken. */
  void flush() {
    Marker marker = new Marker(new CompletableFuture<>());
    actor.tell(marker);
    Rig.await(marker.reached);
  }

  /** Waits for the oldest untaken message of that type. */
  synchronized <M extends T> M take(Class<M> type) {
    M message = awaitIn(untaken, type, PATIENCE).orElseThrow(() -> missing(type));
    untaken.remove(message);
    return message;
  }

  synchronized <M extends T> Optional<M> poll(Class<M> type, Duration wait) {
    Optional<M> message = awaitIn(untaken, type, wait);
    message.ifPresent(untaken::remove);
    return message;
  }

  /** Waits for the first message of that type, whether it was taken or not. */
  synchronized <M extends T> M first(Class<M> type) {
    return awaitIn(firsts.values(), type, PATIENCE).orElseThrow(() -> missing(type));
  }

  /** Every message of that type so far, whether it was taken or not. */
  synchronized <M extends T> List<M> all(Class<M> type) {
    return history.stream().filter(type::isInstance).map(type::cast).toList();
  }

  /** Lets a failing test end early. Called with the lock held. */
  boolean cannotCome(Class<?> type) {
    return false;
  }

  private synchronized void add(T message) {
    history.add(message);
    firsts.putIfAbsent(message.getClass(), message);
    untaken.add(message);
    notifyAll();
  }

  private <M> Optional<M> awaitIn(Collection<T> messages, Class<M> type, Duration wait) {
    long deadlineNs = System.nanoTime() + wait.toNanos();
    while (true) {
      for (T message : messages) {
        if (type.isInstance(message)) {
          return Optional.of(type.cast(message));
        }
      }
      long leftNs = deadlineNs - System.nanoTime();
      if (leftNs <= 0 || cannotCome(type)) {
        return Optional.empty();
      }
      try {
        TimeUnit.NANOSECONDS.timedWait(this, leftNs);
      } catch (InterruptedException e) {
        throw new AssertionError("interrupted while waiting for " + type.getSimpleName(), e);
      }
    }
  }

  private AssertionError missing(Class<?> type) {
    return new AssertionError(
        "no "
            + type.getSimpleName()
            + " came after "
            + history.subList(Math.max(0, history.size() - 8), history.size()));
  }
}
