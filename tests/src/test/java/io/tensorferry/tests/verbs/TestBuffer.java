package io.tensorferry.tests.verbs;

import io.tensorferry.verbs.internal.Region;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.util.Objects;
import java.util.SplittableRandom;

/** Memory that is registered with one device. */
public record TestBuffer(Memory memory, Region region) {
  public static byte[] randomBytes(int length, long seed) {
    byte[] bytes = new byte[length];
    new SplittableRandom(seed).nextBytes(bytes);
    return bytes;
  }

  public TestBuffer write(byte[] bytes) {
    Objects.checkFromIndexSize(0, bytes.length, memory.length());
    RawMemory.copy(bytes, 0, memory.address(), bytes.length);
    return this;
  }

  public byte[] read() {
    return read(0, (int) memory.length());
  }

  public byte[] read(int offset, int length) {
    byte[] bytes = new byte[length];
    RawMemory.copy(memory.address() + offset, bytes, 0, length);
    return bytes;
  }

  public ScatterList whole() {
    return ranges(0, (int) memory.length());
  }

  /** A list of the ranges given as offset, length, offset, length and so on. */
  public ScatterList ranges(int... offsetsAndLengths) {
    ScatterList list = new ScatterList(offsetsAndLengths.length / 2);
    for (int i = 0; i < offsetsAndLengths.length; i += 2) {
      list.add(
          memory.address() + offsetsAndLengths[i], offsetsAndLengths[i + 1], region.localKey());
    }
    return list;
  }
}
