package io.tensorferry.services;

import java.time.Duration;

/** Checks the times that users give. */
final class Durations {
  private static final Duration LONGEST = Duration.ofDays(24);

  private Durations() {}

  static Duration checked(String name, Duration time) {
    if (time.isNegative() || time.compareTo(LONGEST) > 0) {
      throw new IllegalArgumentException(name + " must be from 0 to 24 days, not " + time);
    }
    return time;
  }
}
