package io.tensorferry.services;

import java.util.Arrays;

/** How long a method takes, from its latest runs. Not thread-safe. */
final class RunTimes {
  private static final int KEPT = 16;

  /** The first runs of a model are slow, and must be outvoted before anything is refused. */
  private static final int NEEDED = 5;

  /** No run counts as more than this many times the median, so one pause refuses nobody. */
  private static final int OUTLIER = 4;

  private final long[] latestNs = new long[KEPT];
  private long count;
  private long estimateNs;
  private boolean stale;

  void add(long runNs) {
    latestNs[(int) (count++ % KEPT)] = runNs;
    stale = count >= NEEDED;
  }

  /** 0 while it is unknown. */
  long estimateNs() {
    if (stale) {
      stale = false;
      long[] sorted = Arrays.copyOf(latestNs, (int) Math.min(count, KEPT));
      Arrays.sort(sorted);
      long limitNs = OUTLIER * sorted[(sorted.length - 1) / 2];
      long sumNs = 0;
      for (long runNs : sorted) {
        sumNs += Math.min(runNs, limitNs);
      }
      estimateNs = sumNs / sorted.length;
    }
    return estimateNs;
  }
}
