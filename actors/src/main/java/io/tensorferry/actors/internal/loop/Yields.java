package io.tensorferry.actors.internal.loop;

/** Lets other threads have a spinning thread's processor, while that is cheap. One thread. */
public final class Yields {
  /** A yield this long went to a thread that computes, and not to one that handles a message. */
  private static final long COSTLY_NS = 500_000;

  /** Two of those this close together mean a rival that is always there, and not one pause. */
  private static final long RIVAL_GAP_NS = 5_000_000;

  /** Yields are then banned, since a sleeper gets the processor back sooner. */
  private static final long BAN_NS = 100_000_000;

  private long banEndNs = System.nanoTime();
  private long costlyEndNs = banEndNs - RIVAL_GAP_NS;

  public boolean areCheap(long nowNs) {
    return nowNs - banEndNs >= 0;
  }

  /** Yields once, and returns the time after it. */
  @SuppressWarnings("ThreadPriorityCheck") // The yield is a hint, and nothing depends on it.
  public long yieldAt(long startNs) {
    Thread.yield();
    long endNs = System.nanoTime();
    if (endNs - startNs >= COSTLY_NS) {
      if (startNs - costlyEndNs < RIVAL_GAP_NS) {
        banEndNs = endNs + BAN_NS;
      }
      costlyEndNs = endNs;
    }
    return endNs;
  }
}
