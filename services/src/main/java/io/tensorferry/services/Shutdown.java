package io.tensorferry.services;

import static java.util.concurrent.CompletableFuture.completedFuture;

import akka.Done;
import akka.actor.Cancellable;
import akka.actor.CoordinatedShutdown;
import akka.actor.typed.ActorSystem;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;

/** Drains servers and workers in Akka's coordinated shutdown. */
final class Shutdown {
  /** What {@code close} allows. */
  static final Duration CLOSE_TIMEOUT = Duration.ofSeconds(30);

  /** The rest of the phase is for cleaning up after a drain that ran out of time. */
  private static final int PERCENT_OF_PHASE = 85;

  private Shutdown() {}

  /** Has a phase wait, for up to its timeout, unless {@code closed} has completed. */
  static void await(
      ActorSystem<?> system,
      String phase,
      String task,
      Supplier<CompletableFuture<Void>> event,
      CompletableFuture<Void> closed) {
    Cancellable wait =
        CoordinatedShutdown.get(system)
            .addCancellableTask(phase, task, () -> event.get().thenApply(done -> Done.done()));
    var unused = closed.thenRun(wait::cancel);
  }

  /** Has one phase call {@code drain}, and another, whose timeout counts, wait for its end. */
  static void register(
      ActorSystem<?> system,
      String startIn,
      String waitIn,
      Function<Duration, CompletableFuture<Void>> drain,
      CompletableFuture<Void> closed) {
    CoordinatedShutdown shutdown = CoordinatedShutdown.get(system);
    Duration timeout =
        Duration.ofMillis(shutdown.timeout(waitIn).toMillis() * PERCENT_OF_PHASE / 100);
    Cancellable start =
        shutdown.addCancellableTask(
            startIn,
            "tensorferry-drain",
            () -> {
              var unused = drain.apply(timeout);
              return completedFuture(Done.done());
            });
    var unused = closed.thenRun(start::cancel);
    await(system, waitIn, "tensorferry-drained", () -> closed, closed);
  }
}
