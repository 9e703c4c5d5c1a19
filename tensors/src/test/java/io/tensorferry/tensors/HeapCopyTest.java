package io.tensorferry.tensors;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Copies to and from arrays and buffers. */
class HeapCopyTest {
  private final TensorPool pool = TensorPool.create();

  @AfterEach
  void nothingLeaks() {
    assertThat(pool.bytesInUse()).isZero();
    pool.close();
  }

  @Test
  void eachArrayTypeComesBackAsItWent() {
    try (Tensor floats = pool.copyOf(new float[] {0.1f, 2}, DType.F32, 2, 1);
        Tensor doubles = pool.copyOf(new double[] {0.1, 2});
        Tensor longs = pool.copyOf(new long[] {1L << 40, -1});
        Tensor shorts = pool.copyOf(new short[] {0x102, -1}).seal()) {
      assertThat(floats.shape()).containsExactly(2, 1);
      assertThat(floats.toFloatArray()).containsExactly(0.1f, 2);
      assertThat(doubles.toDoubleArray()).containsExactly(0.1, 2);
      assertThat(longs.toLongArray()).containsExactly(1L << 40, -1);
      assertThat(shorts.dtype()).isEqualTo(DType.I16);
      assertThat(shorts.toShortArray()).containsExactly(0x102, -1);
      assertThat(shorts.toByteArray()).containsExactly(2, 1, -1, -1);
    }
  }

  @Test
  void scalarsEmptyTensorsAndLargeBlocksAreCopied() {
    int block = (1 << 20) + 3;
    try (Tensor scalar = pool.allocate(DType.BF16);
        Tensor empty = pool.allocate(DType.I64, 3, 0);
        Tensor parent = pool.copyOf(IntStream.range(0, 3 * block).toArray());
        Tensor none = parent.blocks(block);
        Tensor blocks = parent.blocks(block, 2, 0)) {
      assertThat(scalar.toFloatArray()).containsExactly(0);
      assertThat(empty.toLongArray()).isEmpty();
      assertThat(none.toIntArray()).isEmpty();
      int[] expected =
          IntStream.range(2 * block, 4 * block).map(index -> index % (3 * block)).toArray();
      assertThat(Arrays.mismatch(blocks.toIntArray(), expected)).isEqualTo(-1);
    }
  }

  @Test
  void aBufferIsCopiedFromItsPositionAndFilledAtIt() {
    ByteBuffer source = ByteBuffer.wrap(new byte[] {9, 1, 0, 2, 0, 9}, 1, 4);
    try (Tensor wide = pool.copyOf(source.asReadOnlyBuffer().order(LITTLE_ENDIAN), DType.U16);
        Tensor packed = pool.copyOf(source, DType.F4, 2, 4)) {
      assertThat(source.position()).isEqualTo(1);
      assertThat(wide.spec()).isEqualTo(TensorSpec.of(DType.U16, 2));
      assertThat(wide.toShortArray()).containsExactly(1, 2);
      ByteBuffer target = ByteBuffer.allocate(10).order(LITTLE_ENDIAN).put((byte) 7);
      wide.copyTo(target);
      packed.copyTo(target);
      assertThat(target.array()).containsExactly(7, 1, 0, 2, 0, 1, 0, 2, 0, 0);
    }
  }

  @Test
  void aBufferThatDoesNotFitIsRefusedAndLeftAsItWas() {
    ByteBuffer seven = ByteBuffer.allocate(7).order(LITTLE_ENDIAN);
    ByteBuffer bigEndian = ByteBuffer.allocate(8);
    assertThatThrownBy(() -> pool.copyOf(seven, DType.F32)).hasMessageContaining("buffer has 7");
    assertThatThrownBy(() -> pool.copyOf(seven, DType.U8, 8)).hasMessageContaining("buffer has 7");
    assertThatThrownBy(() -> pool.copyOf(bigEndian, DType.F32)).hasMessageContaining("big-endian");
    try (Tensor tensor = pool.copyOf(new int[] {1, 2})) {
      assertThatThrownBy(() -> tensor.copyTo(seven)).hasMessageContaining("8 bytes remaining");
      assertThatThrownBy(() -> tensor.copyTo(bigEndian)).hasMessageContaining("big-endian");
      assertThatThrownBy(() -> tensor.copyTo(bigEndian.asReadOnlyBuffer().order(LITTLE_ENDIAN)))
          .hasMessageContaining("must be writable");
    }
    assertThat(seven).isEqualTo(ByteBuffer.allocate(7));
  }

  @Test
  void whatCanOnlyBeCopiedIsNotWrapped() {
    for (Object heap : new Object[] {new byte[1], ByteBuffer.allocate(1)}) {
      assertThatThrownBy(() -> Tensor.wrap(heap, DType.U8, 1))
          .isInstanceOf(IllegalArgumentException.class)
          .hasMessageContaining("TensorPool.copyOf");
    }
  }

  @Test
  void anotherDtypeAClosedTensorAndTooLongAnArrayAreRefused() {
    assertThatThrownBy(() -> pool.copyOf(new float[1], DType.I16))
        .hasMessageContaining("F32, F16 or BF16");
    Tensor halves = pool.allocateUninitialized(DType.F16, 1L << 31);
    try (halves;
        Tensor ints = pool.allocate(DType.I32, 1)) {
      assertThatThrownBy(ints::toFloatArray).hasMessageContaining("of its dtype");
      assertThatThrownBy(ints::toLongArray).hasMessageContaining("of its dtype");
      assertThatThrownBy(halves::floats).hasMessageContaining("toFloatArray()");
      assertThatThrownBy(halves::toFloatArray).hasMessageContaining("too long for an array");
      assertThatThrownBy(halves::toByteArray).hasMessageContaining("too long for an array");
    }
    assertThatThrownBy(halves::toShortArray).hasMessageContaining("is closed");
  }
}
