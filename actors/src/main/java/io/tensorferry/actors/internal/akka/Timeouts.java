package io.tensorferry.actors.internal.akka;

import java.time.Duration;

/** The range of a user's time that goes to Akka's scheduler. */
public final class Timeouts {
  /** The scheduler refuses 2^31 ticks, which is 24 days at its shortest tick. */
  private static final Duration MAX = Duration.ofDays(24);

  private Timeouts() {}

  /** Returns its argument, or throws {@link IllegalArgumentException}. */
  public static Duration check(Duration time) {
    if (time.compareTo(Duration.ZERO) <= 0 || time.compareTo(MAX) > 0) {
      throw new IllegalArgumentException(
          time + " is out of range: give a time above 0 and of at most 24 days");
    }
    return time;
  }
}
