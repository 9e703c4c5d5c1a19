package io.tensorferry.actors.internal.bootstrap;

import java.time.Duration;
import java.util.random.RandomGenerator;

/** The waits between attempts to connect. Each is random, so that clients do not return at once. */
public final class Backoff {
  private final long minNs;
  private final long maxNs;
  private final RandomGenerator random;
  private long ceilingNs;
  private int failures;

  public Backoff(Duration min, Duration max, RandomGenerator random) {
    maxNs = max.toNanos();
    minNs = Math.min(min.toNanos(), maxNs);
    this.random = random;
  }

  /** The wait after a connection that was established for {@code upNs}, or 0 if it never was. */
  public Duration next(long upNs) {
    // Not after any connection, or a listener that accepts and then closes would be hammered.
    if (upNs >= maxNs) {
      failures = 0;
    }
    ceilingNs = failures == 0 ? minNs : Math.min(maxNs, 2 * ceilingNs);
    failures = Math.max(failures, failures + 1);
    return Duration.ofNanos(random.nextLong(ceilingNs / 2, ceilingNs + 1));
  }

  public int failures() {
    return failures;
  }
}
