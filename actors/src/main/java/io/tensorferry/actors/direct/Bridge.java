package io.tensorferry.actors.direct;

import akka.Done;
import akka.actor.Cancellable;
import akka.actor.CoordinatedShutdown;
import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/**
 * An actor that passes its messages to plain code. It runs on the default dispatcher, which keeps
 * users' callbacks off the event loops.
 */
final class Bridge {
  static final String TERMINATED = "the actor system has terminated";

  private static final AtomicLong NAMES = new AtomicLong();

  /** Ends the actor. */
  enum Stop implements DeadLetterSuppression, NoSerializationVerificationNeeded {
    INSTANCE
  }

  private Bridge() {}

  /**
   * Starts the actor. {@code onTerminated} runs if the system terminates before a {@link Stop}:
   * only at the very end, when no channel uses any memory.
   *
   * @throws IllegalStateException if the system has terminated
   */
  static ActorRef<Object> spawn(
      ActorSystem<?> system, Consumer<Object> onMessage, Runnable onTerminated) {
    return system.systemActorOf(
        Behaviors.setup(actor -> relaying(system, onMessage, onTerminated)),
        "tensorferry-bridge-" + NAMES.incrementAndGet(),
        Props.empty());
  }

  /** The one reply to a question. Akka's own ask refuses a stopped channel, which still answers. */
  static <T> CompletableFuture<T> ask(
      ActorSystem<?> system, Class<T> type, Consumer<ActorRef<T>> question) {
    CompletableFuture<T> reply = new CompletableFuture<>();
    Runnable onTerminated =
        () -> reply.completeExceptionally(new IllegalStateException(TERMINATED));
    try {
      ActorRef<Object> asker =
          spawn(system, message -> reply.complete(type.cast(message)), onTerminated);
      var unused = reply.thenRun(() -> asker.tell(Stop.INSTANCE));
      question.accept(asker.narrow());
    } catch (IllegalStateException terminated) {
      onTerminated.run();
    }
    return reply;
  }

  private static Behavior<Object> relaying(
      ActorSystem<?> system, Consumer<Object> onMessage, Runnable onTerminated) {
    // A shutdown closes the channels first. Waiting here lets their last events out of the mailbox.
    CompletableFuture<Done> drained = new CompletableFuture<>();
    Cancellable wait =
        CoordinatedShutdown.get(system)
            .addCancellableTask(
                CoordinatedShutdown.PhaseBeforeActorSystemTerminate(),
                "tensorferry-drain-bridge",
                () -> drained);
    return Behaviors.receive(Object.class)
        .onMessage(
            Stop.class,
            stop -> {
              drained.complete(Done.getInstance());
              wait.cancel();
              return Behaviors.stopped();
            })
        .onAnyMessage(
            message -> {
              onMessage.accept(message);
              return Behaviors.same();
            })
        .onSignal(
            PostStop.class,
            signal -> {
              if (!drained.isDone()) {
                var unused = system.getWhenTerminated().thenRun(onTerminated);
              }
              return Behaviors.same();
            })
        .build();
  }
}
