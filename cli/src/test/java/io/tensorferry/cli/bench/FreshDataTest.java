package io.tensorferry.cli.bench;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FreshDataTest {
  private static final long SEED = 0x1234_5678_9abcL;

  @ParameterizedTest
  @ValueSource(ints = {8, 16, 23, 64, 4096, 8192, 20_003, 1 << 20})
  void eachWordIsTheSeedPlusItsIndex(int size) {
    ByteBuffer bytes = written(size, SEED);
    for (long word = SEED; bytes.remaining() >= Long.BYTES; word++) {
      assertThat(bytes.getLong()).isEqualTo(word);
    }
    while (bytes.hasRemaining()) {
      assertThat(bytes.get()).isEqualTo((byte) SEED);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {8, 23, 64, 8192, 20_003})
  void everyByteIsRead(int size) {
    ByteBuffer bytes = written(size, SEED);
    assertThat(FreshData.isIn(bytes, SEED + 1)).isFalse();
    for (int at = 0; at < size; at++) {
      bytes.put(at, (byte) ~bytes.get(at));
      assertThat(FreshData.isIn(bytes, SEED)).as("with byte %d changed", at).isFalse();
      bytes.put(at, (byte) ~bytes.get(at));
    }
    assertThat(FreshData.isIn(bytes, SEED)).isTrue();
  }

  private ByteBuffer written(int size, long seed) {
    ByteBuffer bytes = ByteBuffer.allocateDirect(size).order(ByteOrder.LITTLE_ENDIAN);
    FreshData.write(bytes, seed);
    return bytes;
  }
}
