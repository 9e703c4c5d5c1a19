package io.tensorferry.actors;

import io.tensorferry.actors.internal.Reason;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;

/**
 * Waits until a channel is through with the messages that are open now, in both directions, and has
 * been given the replies that they are owed. Later ones do not count, or a busy channel would never
 * be done. It looks on a timer, so that the data path pays nothing for it.
 */
final class FinishTransfers extends Operation {
  static final Duration LOOK_INTERVAL = Duration.ofMillis(5);
  private static final Reason SHUTTING_DOWN = Reason.of("the receiver is shutting down");

  /** Whoever stops waiting completes this too. */
  final CompletableFuture<Void> done = new CompletableFuture<>();

  /**
   * Whether the close comes next. It then waits only for replies, and takes no more requests
   * meanwhile.
   */
  final boolean last;

  FinishTransfers(boolean last) {
    this.last = last;
  }

  @Override
  void applyTo(Session session) {
    long sends = session.outbound.takenCount();
    long arrivals = session.inbound.arrivedCount();
    if (last && session.replies.anyAmong(arrivals)) {
      session.inbound.refuseAll(SHUTTING_DOWN);
    }
    await(
        session,
        () ->
            !session.replies.anyAmong(arrivals)
                && (last
                    || (session.outbound.isThrough(sends) && session.inbound.isThrough(arrivals))));
  }

  @Override
  void refuse(Remains channel) {
    done.complete(null);
  }

  private void await(Session session, BooleanSupplier isThrough) {
    if (done.isDone() || session.context.ending != null || isThrough.getAsBoolean()) {
      done.complete(null);
    } else {
      session.context.loop.schedule(LOOK_INTERVAL.toNanos(), () -> await(session, isThrough));
    }
  }
}
