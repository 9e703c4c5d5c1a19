package io.tensorferry.versions;

import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/** This module's threads, and how they wait. */
final class Threads {
  private Threads() {}

  static Thread create(String role, Runnable work) {
    Thread thread = new Thread(work, "tensorferry-versions-" + role);
    thread.setDaemon(true);
    return thread;
  }

  /** Waits through interrupts, since the caller goes on to free what the thread uses. */
  static void join(Thread thread) {
    boolean interrupted = false;
    while (thread.isAlive()) {
      try {
        thread.join();
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Waits on a monitor that the caller holds. False if the time ran out. */
  static boolean await(Object monitor, Duration limit, BooleanSupplier condition)
      throws InterruptedException {
    long endNs = System.nanoTime() + limit.toNanos();
    while (!condition.getAsBoolean()) {
      long leftNs = endNs - System.nanoTime();
      if (leftNs <= 0) {
        return false;
      }
      TimeUnit.NANOSECONDS.timedWait(monitor, leftNs);
    }
    return true;
  }
}
