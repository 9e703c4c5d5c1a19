package io.tensorferry.cli.bench;

import java.nio.ByteBuffer;

/**
 * What {@code --work fresh} writes and reads: word i is {@code seed + i}, and any bytes after the
 * last word are the seed's lowest. A sum of them all checks it.
 */
final class FreshData {
  void write(ByteBuffer bytes, long seed) {
    int words = bytes.capacity() / Long.BYTES;
    for (int i = 0; i < words; i++) {
      bytes.putLong(i * Long.BYTES, seed + i);
    }
    for (int at = words * Long.BYTES; at < bytes.capacity(); at++) {
      bytes.put(at, (byte) seed);
    }
  }

  boolean isIn(ByteBuffer bytes, long seed) {
    int words = bytes.capacity() / Long.BYTES;
    long sum = 0;
    for (int i = 0; i < words; i++) {
      sum += bytes.getLong(i * Long.BYTES);
    }
    for (int at = words * Long.BYTES; at < bytes.capacity(); at++) {
      sum += bytes.get(at) ^ (byte) seed;
    }
    return sum == seed * words + words * (words - 1L) / 2;
  }
}
