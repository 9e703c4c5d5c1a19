package io.tensorferry.actors;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/**
 * Waits until a channel is through with the messages that are open now, in both directions. Later
 * ones do not count, or a busy channel would never be done. It looks on a timer, so that the data
 * path pays nothing for it.
 */
final class FinishTransfers extends Operation {
  static final Duration LOOK_INTERVAL = Duration.ofMillis(5);

  /** Whoever stops waiting completes this too. */
  final CompletableFuture<Void> done = new CompletableFuture<>();

  @Override
  void applyTo(Session session) {
    await(session, session.outbound.takenCount(), session.inbound.arrivedCount());
  }

  @Override
  void refuse(Remains channel) {
    done.complete(null);
  }

  private void await(Session session, long sends, long arrivals) {
    if (done.isDone()
        || session.context.ending != null
        || (session.outbound.isThrough(sends) && session.inbound.isThrough(arrivals))) {
      done.complete(null);
    } else {
      session.context.loop.schedule(LOOK_INTERVAL.toNanos(), () -> await(session, sends, arrivals));
    }
  }
}
