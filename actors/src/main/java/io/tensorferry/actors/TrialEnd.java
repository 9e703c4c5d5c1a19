package io.tensorferry.actors;

import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The handler of one of the doctor's channels, which remembers how far that got. Any thread. */
final class TrialEnd implements AutoCloseable {
  private static final Duration CLOSE_DEADLINE = Duration.ofSeconds(5);

  private final Consumer<Channel.Event> script;
  private final ActorRef<Object> actor;
  private final CountDownLatch ended = new CountDownLatch(1);
  private volatile @Nullable ChannelInfo info;
  private volatile @Nullable CloseReason reason;

  private record Stop() implements DeadLetterSuppression, NoSerializationVerificationNeeded {}

  /**
   * {@code script} runs in the handler, which then closes any message. It stops with its channel.
   */
  TrialEnd(ActorSystem<?> system, Consumer<Channel.Event> script) {
    this.script = script;
    actor =
        system.systemActorOf(
            Behaviors.receiveMessage(
                message ->
                    message instanceof Channel.Event event && handle(event)
                        ? Behaviors.same()
                        : Behaviors.stopped()),
            "tensorferry-doctor-" + UUID.randomUUID(),
            Props.empty());
  }

  /** An end that wants only the handshake. */
  static TrialEnd handshakeOnly(ActorSystem<?> system) {
    return new TrialEnd(
        system,
        event -> {
          if (event instanceof Channel.Established) {
            event.channel().tell(Channel.close(CLOSE_DEADLINE));
          }
        });
  }

  ActorRef<Channel.Event> handler() {
    return actor.narrow();
  }

  /** The channel at its last change of state. */
  @Nullable ChannelInfo info() {
    return info;
  }

  /** Null if the channel has not ended in that time. */
  @Nullable CloseReason awaitEnd(Duration patience) throws InterruptedException {
    return ended.await(TimeUnit.NANOSECONDS.convert(patience), TimeUnit.NANOSECONDS)
        ? reason
        : null;
  }

  /** Stops the handler, and with it any channel or listener that it still has. */
  @Override
  public void close() {
    if (reason == null) {
      actor.tell(new Stop());
    }
  }

  private boolean handle(Channel.Event event) {
    try {
      script.accept(event);
    } finally {
      if (event instanceof Channel.Received received) {
        received.message().close();
      }
    }
    if (event instanceof Channel.StateChanged change) {
      info = change.info();
    } else if (event instanceof Channel.Closed closed) {
      reason = closed.reason();
      ended.countDown();
    }
    return reason == null;
  }
}
