package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.internal.Timers;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.BooleanSupplier;

/** Virtual time and seeded delays for everything in one test, which runs on the calling thread. */
final class SimWorld {
  private static final int MAX_STEPS = 5_000_000;

  final Random random;
  final Timers timers = new Timers();
  final List<SimEnd> ends = new ArrayList<>();
  long nowNs;

  SimWorld(long seed) {
    random = new Random(seed);
  }

  /** Up to 100 microseconds. */
  long jitterNs() {
    return random.nextInt(100_000);
  }

  void runFor(Duration duration) {
    long endNs = nowNs + duration.toNanos();
    run(() -> false, endNs);
    nowNs = endNs;
  }

  void runUntil(BooleanSupplier condition) {
    run(condition, nowNs + Duration.ofMinutes(5).toNanos());
    assertThat(condition.getAsBoolean()).as("the awaited condition, with %s", ends).isTrue();
  }

  private void run(BooleanSupplier done, long endNs) {
    for (int step = 0; !done.getAsBoolean(); step++) {
      if (step == MAX_STEPS) {
        throw new AssertionError("livelock: " + ends);
      }
      boolean worked = false;
      for (SimEnd end : ends) {
        worked |= end.step();
      }
      if (!worked) {
        long delayNs = Math.max(0, timers.delayNs(nowNs));
        if (delayNs > endNs - nowNs) {
          return;
        }
        nowNs += delayNs;
        timers.pollDue(nowNs).run();
      }
    }
  }
}
