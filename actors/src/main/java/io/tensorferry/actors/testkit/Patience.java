package io.tensorferry.actors.testkit;

import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** Waits for what raises no event. */
final class Patience {
  private static final long PAUSE_NS = 1_000_000;

  private Patience() {}

  /** Says whether the condition came true before the time passed or the thread was interrupted. */
  static boolean await(Duration patience, BooleanSupplier condition) {
    long startNs = System.nanoTime();
    while (!condition.getAsBoolean()) {
      if (System.nanoTime() - startNs >= TimeUnit.NANOSECONDS.convert(patience)
          || Thread.currentThread().isInterrupted()) {
        return false;
      }
      LockSupport.parkNanos(PAUSE_NS);
    }
    return true;
  }
}
