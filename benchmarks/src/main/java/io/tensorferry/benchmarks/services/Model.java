package io.tensorferry.benchmarks.services;

import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;

/**
 * The work that both libraries serve. It inverts rows of eight words, and puts its process's id in
 * the last of each. It waits for its cost as for an accelerator, however many rows a call has.
 */
record Model(Duration cost) {
  static final int WORDS = 8;

  private static final long PID = ProcessHandle.current().pid();

  static long[] request(long number) {
    long[] row = new long[WORDS];
    Arrays.setAll(row, i -> number * WORDS + i);
    return row;
  }

  static boolean isReplyTo(long number, long[] reply) {
    boolean right = reply.length == WORDS;
    for (int i = 0; right && i < WORDS - 1; i++) {
      right = reply[i] == ~(number * WORDS + i);
    }
    return right;
  }

  static long processOf(long[] reply) {
    return reply[WORDS - 1];
  }

  static void waitUntil(long timeNs) {
    while (timeNs - System.nanoTime() > 0) {
      LockSupport.parkNanos(timeNs - System.nanoTime());
    }
  }

  static void waitFor(Duration time) {
    waitUntil(System.nanoTime() + time.toNanos());
  }

  long[] predict(long[] rows) {
    if (!cost.isZero()) {
      waitFor(cost);
    }
    long[] reply = new long[rows.length];
    Arrays.setAll(reply, i -> i % WORDS == WORDS - 1 ? PID : ~rows[i]);
    return reply;
  }
}
