package io.tensorferry.actors;

import akka.Done;
import akka.actor.CoordinatedShutdown;
import akka.actor.typed.ActorSystem;
import java.time.Duration;
import java.util.Collection;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/** What the extension does in the phases of Akka's coordinated shutdown. */
final class Shutdown {
  /** A task takes this part of its phase's timeout, so that it has time to clean up after that. */
  private static final int PATIENCE_PERCENT = 60;

  private Shutdown() {}

  /** {@code listeners} is a live view of those that are open. */
  static void register(
      ActorSystem<?> system, Collection<Listener> listeners, LiveChannels channels) {
    CoordinatedShutdown shutdown = CoordinatedShutdown.get(system);
    add(shutdown, CoordinatedShutdown.PhaseServiceUnbind(), patience -> unbind(listeners));
    add(
        shutdown,
        CoordinatedShutdown.PhaseServiceRequestsDone(),
        patience -> channels.finishTransfers(after(system, patience)));
    add(
        shutdown,
        CoordinatedShutdown.PhaseServiceStop(),
        patience ->
            CompletableFuture.allOf(
                unbind(listeners),
                channels.closeAll(after(system, patience.dividedBy(2)), patience)));
  }

  private static CompletableFuture<Void> unbind(Collection<Listener> listeners) {
    return CompletableFuture.allOf(
        listeners.stream()
            .map(
                listener -> {
                  listener.close();
                  return listener.whenClosed().toCompletableFuture();
                })
            .toArray(CompletableFuture<?>[]::new));
  }

  // Not completeOnTimeout, whose thread would outlive the actor system.
  static CompletableFuture<Void> after(ActorSystem<?> system, Duration delay) {
    CompletableFuture<Void> passed = new CompletableFuture<>();
    try {
      system
          .scheduler()
          .scheduleOnce(delay, () -> passed.complete(null), system.executionContext());
    } catch (IllegalStateException stopped) {
      // A guardian that stops itself ends the scheduler while the phases still run.
      passed.complete(null);
    }
    return passed;
  }

  private static void add(
      CoordinatedShutdown shutdown,
      String phase,
      Function<Duration, CompletableFuture<Void>> task) {
    Duration patience =
        Duration.ofMillis(shutdown.timeout(phase).toMillis() * PATIENCE_PERCENT / 100);
    shutdown.addTask(
        phase,
        "tensorferry-" + phase,
        () -> task.apply(patience).thenApply(done -> Done.getInstance()));
  }
}
