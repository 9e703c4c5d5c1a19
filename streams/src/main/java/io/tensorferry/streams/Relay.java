package io.tensorferry.streams;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Tensorferry;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * A stage's channel handler, which lives until the channel has ended. A stage cannot be the handler
 * itself: Akka drops what is on its way to a stopped stage, and nobody would close those messages.
 * So events wait here, and the stage is only woken. It runs on the loop, to save a hand-off.
 */
final class Relay {
  private static final AtomicLong NAMES = new AtomicLong();

  /** Ends a relay that never got a channel. */
  private record NoChannel() implements Channel.Event {
    @Override
    public ActorRef<Channel.Command> channel() {
      throw new UnsupportedOperationException();
    }
  }

  /** The elements that the peer got, and the channel's end unless the system stopped first. */
  record Report(long delivered, Channel.@Nullable Closed closed) {}

  final ActorRef<Channel.Event> handler;

  /** Completes on the loop. */
  final CompletableFuture<Report> report = new CompletableFuture<>();

  private final Runnable wake;
  private List<Channel.Event> events = new ArrayList<>();
  private boolean detached;

  // The actor's own.
  private long delivered;
  private Channel.@Nullable Closed closed;

  Relay(ActorSystem<?> system, Runnable wake) {
    this.wake = wake;
    handler =
        system.systemActorOf(
            Behaviors.receive(Channel.Event.class)
                .onMessage(NoChannel.class, none -> Behaviors.stopped())
                .onAnyMessage(this::onEvent)
                .onSignal(PostStop.class, signal -> onStopped())
                .build(),
            "tensorferry-stream-" + NAMES.incrementAndGet(),
            Tensorferry.get(system).loopProps());
  }

  /** The events since the last call, whose messages the caller then owns. */
  synchronized List<Channel.Event> take() {
    List<Channel.Event> taken = events;
    events = new ArrayList<>();
    return taken;
  }

  /** Releases the events that wait, and all later ones. */
  synchronized void detach() {
    detached = true;
    take().forEach(Relay::release);
  }

  void stopUnused() {
    handler.tell(new NoChannel());
  }

  static void release(Channel.Event event) {
    if (event instanceof Channel.Received received) {
      received.message().close();
    }
  }

  private Behavior<Channel.Event> onEvent(Channel.Event event) {
    if (event instanceof Channel.Answer answer
        && answer.succeeded()
        && answer.token() instanceof SendWindow.Element) {
      delivered++;
    }
    if (add(event)) {
      wake.run();
    }
    if (event instanceof Channel.Closed last) {
      closed = last;
      return Behaviors.stopped();
    }
    return Behaviors.same();
  }

  /** Says whether the stage needs waking. */
  private synchronized boolean add(Channel.Event event) {
    if (detached) {
      release(event);
      return false;
    }
    events.add(event);
    return events.size() == 1;
  }

  private Behavior<Channel.Event> onStopped() {
    report.complete(new Report(delivered, closed));
    return Behaviors.same();
  }
}
