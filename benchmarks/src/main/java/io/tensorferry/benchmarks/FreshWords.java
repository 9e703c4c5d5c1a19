package io.tensorferry.benchmarks;

import java.nio.LongBuffer;

/** Writes and reads a multiple of four words as {@code peers/native/fresh.h} does. */
public final class FreshWords {
  private FreshWords() {}

  public static void write(LongBuffer words, long seed) {
    long word = seed;
    for (int i = 0; i < words.capacity(); i++) {
      words.put(i, word++);
    }
  }

  static boolean areIn(LongBuffer words, long seed) {
    int quarter = words.capacity() / 4;
    long first = 0;
    long second = 0;
    long third = 0;
    long fourth = 0;
    for (int i = 0; i < quarter; i++) {
      first += words.get(i);
      second += words.get(i + quarter);
      third += words.get(i + 2 * quarter);
      fourth += words.get(i + 3 * quarter);
    }
    long count = words.capacity();
    return first + second + third + fourth == seed * count + count * (count - 1) / 2;
  }
}
