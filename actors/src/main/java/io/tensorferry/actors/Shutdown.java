package io.tensorferry.actors;

import akka.Done;
import akka.actor.CoordinatedShutdown;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.internal.akka.LiveChannels;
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
      ActorSystem<?> system,
      Collection<Listener> listeners,
      LiveChannels<Channel.Command> channels) {
    CoordinatedShutdown shutdown = CoordinatedShutdown.get(system);
    add(shutdown, CoordinatedShutdown.PhaseServiceUnbind(), patience -> unbind(listeners));
    add(
        shutdown,
        CoordinatedShutdown.PhaseServiceRequestsDone(),
        patience -> finishTransfers(channels, after(system, patience)));
    add(
        shutdown,
        CoordinatedShutdown.PhaseServiceStop(),
        patience ->
            CompletableFuture.allOf(
                unbind(listeners),
                closeAll(channels, after(system, patience.dividedBy(2)), patience)));
  }

  /**
   * Completes when no transfer or request that is open now is left, or when {@code deadline} does.
   */
  private static CompletableFuture<Void> finishTransfers(
      LiveChannels<Channel.Command> channels, CompletableFuture<Void> deadline) {
    return channels.forAll(channel -> finish(channel, false, deadline));
  }

  /**
   * Closes each channel once it owes no reply, or {@code lastReplies} completes, and waits for its
   * end.
   */
  private static CompletableFuture<Void> closeAll(
      LiveChannels<Channel.Command> channels,
      CompletableFuture<Void> lastReplies,
      Duration deadline) {
    return channels.forAll(
        channel -> {
          var unused =
              finish(channel, true, lastReplies)
                  .thenRun(() -> channel.tell(Channel.close(deadline)));
          return channel.ended();
        });
  }

  private static CompletableFuture<?> finish(
      LiveChannels.Entry<Channel.Command> channel, boolean last, CompletableFuture<Void> deadline) {
    Operations.FinishTransfers command = new Operations.FinishTransfers(last);
    channel.tell(command);
    var unused = deadline.thenRun(() -> command.done.complete(null));
    return CompletableFuture.anyOf(command.done, channel.ended());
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
