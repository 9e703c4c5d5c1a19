package io.tensorferry.services.internal.client;

import java.util.concurrent.TimeUnit;

/** How long one method's replies take, and so what silence means. Under its router's lock. */
public final class Pace {
  private static final long MIN_PATIENCE_NS = TimeUnit.MILLISECONDS.toNanos(50);
  private static final long USUAL_PATIENCE_NS = TimeUnit.SECONDS.toNanos(1);

  /** The slowest recent reply, which fades with each quicker one. Zero before the first. */
  private long slowestNs;

  Pace() {}

  void onReply(long tookNs) {
    slowestNs = Math.max(Math.max(1, tookNs), slowestNs - slowestNs / 16);
  }

  boolean isAmple(long timeNs) {
    return slowestNs > 0 && timeNs > 3 * slowestNs;
  }

  /** The silence after which a replica counts as frozen, for a call with that timeout. */
  long patienceNs(long timeoutNs) {
    long patienceNs =
        slowestNs == 0
            ? timeoutNs / 2
            : Math.max(3 * slowestNs, Math.min(timeoutNs / 3, USUAL_PATIENCE_NS));
    return Math.max(MIN_PATIENCE_NS, patienceNs);
  }
}
