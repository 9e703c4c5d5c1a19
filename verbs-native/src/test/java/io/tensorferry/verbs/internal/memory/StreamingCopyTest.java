package io.tensorferry.verbs.internal.memory;

import static org.assertj.core.api.Assertions.assertThat;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.Random;
import org.junit.jupiter.api.Test;

class StreamingCopyTest {
  private static final int BYTES = 16 << 10;

  @Test
  void copiesExactlyItsRangeAtEveryAlignment() {
    Random random = new Random(1);
    byte[] source = new byte[BYTES];
    random.nextBytes(source);
    Memory from = Memory.allocate(BYTES);
    Memory to = Memory.allocate(BYTES);
    RawMemory.copy(source, 0, from.address(), BYTES);
    byte[] actual = new byte[BYTES];
    for (int toOffset = 64; toOffset < 128; toOffset++) {
      for (int bytes = 4090; bytes < 4170; bytes++) {
        int fromOffset = random.nextInt(64);
        RawMemory.fill(to.address(), BYTES, (byte) 0);
        StreamingCopy.copy(from.address() + fromOffset, to.address() + toOffset, bytes);
        byte[] expected = new byte[BYTES];
        System.arraycopy(source, fromOffset, expected, toOffset, bytes);
        RawMemory.copy(to.address(), actual, 0, BYTES);
        assertThat(ByteBuffer.wrap(actual).mismatch(ByteBuffer.wrap(expected)))
            .as("first wrong byte, of %d copied to offset %d", bytes, toOffset)
            .isEqualTo(-1);
      }
    }
    Reference.reachabilityFence(from);
    Reference.reachabilityFence(to);
  }
}
