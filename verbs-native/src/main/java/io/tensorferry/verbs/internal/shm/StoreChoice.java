package io.tensorferry.verbs.internal.shm;

import java.util.function.LongSupplier;

/**
 * Picks, by timing both, whether a long transfer enters the ring through the cache or past it.
 *
 * <p>Between processors that share a cache, plain stores are half as fast again. Between those that
 * do not, it is the other way round, and the system moves threads without telling. On the loop.
 */
final class StoreChoice {
  /** Several rings' worth, so that an epoch's time is that of its own kind of store. */
  static final int EPOCH_BYTES = 8 << 20;

  /** The last epoch of each round tries the other kind. */
  static final int EPOCHS_PER_ROUND = 12;

  private final LongSupplier clockNs;
  private boolean streams;
  private int epoch;
  private int epochBytes;
  private long epochStartNs;

  /** The round's best, since a pause or a lull only ever makes an epoch longer. */
  private long shortestNs = Long.MAX_VALUE;

  StoreChoice(LongSupplier clockNs) {
    this.clockNs = clockNs;
    epochStartNs = clockNs.getAsLong();
  }

  /** Counts a copy that is about to be made, and says whether it should bypass the cache. */
  boolean streams(int bytes) {
    if (epochBytes >= EPOCH_BYTES) {
      endEpoch();
    }
    epochBytes += bytes;
    return streams != isTrial();
  }

  private void endEpoch() {
    long nowNs = clockNs.getAsLong();
    long tookNs = nowNs - epochStartNs;
    if (isTrial()) {
      streams ^= tookNs < shortestNs;
      shortestNs = Long.MAX_VALUE;
    } else {
      shortestNs = Math.min(shortestNs, tookNs);
    }
    epoch = (epoch + 1) % EPOCHS_PER_ROUND;
    epochBytes = 0;
    epochStartNs = nowNs;
  }

  private boolean isTrial() {
    return epoch == EPOCHS_PER_ROUND - 1;
  }
}
