package io.tensorferry.cli.bench;

import java.nio.ByteBuffer;
import java.nio.LongBuffer;

/**
 * What {@code --work fresh} writes and reads: word i is {@code seed + i}, and any bytes after the
 * last word are the seed's lowest. A sum of them all checks it. The JVM peers in {@code benchmarks}
 * compile this file too, and {@code fresh.h} there goes through memory in the same order.
 */
final class FreshData {
  private FreshData() {}

  static void write(ByteBuffer bytes, long seed) {
    int words = bytes.capacity() / Long.BYTES;
    // A counter of its own: JDK 17 compiles `seed + i` to a loop of half the speed.
    long word = seed;
    for (int i = 0; i < words; i++) {
      bytes.putLong(i * Long.BYTES, word++);
    }
    for (int at = words * Long.BYTES; at < bytes.capacity(); at++) {
      bytes.put(at, (byte) seed);
    }
  }

  static boolean isIn(ByteBuffer bytes, long seed) {
    int words = bytes.capacity() / Long.BYTES;
    long sum = sum(bytes.asLongBuffer());
    for (int at = words * Long.BYTES; at < bytes.capacity(); at++) {
      sum += bytes.get(at) ^ (byte) seed;
    }
    return sum == seed * words + words * (words - 1L) / 2;
  }

  /** Four quarters side by side, so that neither an addition nor a load waits for the last one. */
  private static long sum(LongBuffer words) {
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
    for (int i = 4 * quarter; i < words.capacity(); i++) {
      fourth += words.get(i);
    }
    return first + second + third + fourth;
  }
}
