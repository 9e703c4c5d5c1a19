package io.tensorferry.tensors;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

class TensorTest {
  private final TensorPool pool = TensorPool.create();

  @AfterEach
  void nothingLeaks() {
    assertThat(pool.bytesInUse()).isZero();
    pool.close();
  }

  @Test
  void viewsAreLittleEndianAndShareTheMemory() {
    try (Tensor tensor = pool.copyOf(new float[] {1, 2, 3, 4}, 2, 2)) {
      assertThat(tensor.bytes().get(3)).isEqualTo((byte) 0x3f);
      tensor.floats(2, 2).put(1, 9);
      assertThat(tensor.floats().get(3)).isEqualTo(9);
      assertThatThrownBy(() -> tensor.floats(3, 2)).isInstanceOf(IndexOutOfBoundsException.class);
      assertThatThrownBy(() -> tensor.bytes(Long.MAX_VALUE, 1))
          .isInstanceOf(IndexOutOfBoundsException.class);
      assertThatThrownBy(tensor::longs).hasMessageContaining("F32[2, 2] cannot be viewed as longs");
    }
  }

  @Test
  void eachArrayTypeIsCopiedToItsDtype() {
    try (Tensor doubles = pool.copyOf(new double[] {1.5});
        Tensor longs = pool.copyOf(new long[] {1L << 40});
        Tensor ints = pool.copyOf(new int[] {7, 8})) {
      assertThat(doubles.doubles().get()).isEqualTo(1.5);
      assertThat(longs.longs().get()).isEqualTo(1L << 40);
      assertThat(ints.ints().get(1)).isEqualTo(8);
    }
    assertThatThrownBy(() -> pool.copyOf(new int[3], 2, 2)).hasMessageContaining("the array has 3");
  }

  @Test
  void aTensorAbove2GiBIsViewedByRange() {
    try (Tensor tensor = pool.allocate(DType.F32, 3, 1 << 28);
        Tensor lastRow = tensor.slice(2, 1)) {
      tensor.floats((3L << 28) - 1, 1).put(0, 5);
      assertThat(lastRow.floats().get((1 << 28) - 1)).isEqualTo(5);
      assertThatThrownBy(tensor::floats).hasMessageContaining("under 2 GiB");
      assertThatThrownBy(tensor::bytes).hasMessageContaining("under 2 GiB");
    }
  }

  @Test
  void memoryLivesUntilItsLastHandleIsClosed() {
    Tensor tensor = pool.copyOf(new int[] {0, 1, 2, 3, 4, 5}, 3, 2);
    try (Tensor rows = tensor.slice(1, 2)) {
      tensor.close();
      tensor.close();
      assertThat(pool.bytesInUse()).isPositive();
      assertThat(rows.shape()).containsExactly(2, 2);
      assertThat(rows.ints().get(0)).isEqualTo(2);
      assertThatThrownBy(() -> rows.slice(1, 2)).hasMessageContaining("outside tensor I32[2, 2]");
    }
    for (Runnable use :
        List.<Runnable>of(tensor::bytes, tensor::share, tensor::shape, () -> tensor.slice(0, 1))) {
      assertThatThrownBy(use::run)
          .isInstanceOf(IllegalStateException.class)
          .hasMessageContaining("closed");
    }
  }

  @Test
  void blocksAreRowsInTheListsOrder() {
    try (Tensor cache = pool.copyOf(IntStream.range(0, 7).toArray());
        Tensor pages = cache.blocks(2, 2, 0)) {
      assertThat(pages.shape()).containsExactly(4);
      assertThat(pages.ints(0, 2).get(1)).isEqualTo(5);
      assertThat(pages.ints(3, 1).get(0)).isEqualTo(1);
      assertThatThrownBy(pages::ints).hasMessageContaining("within one block");
      assertThatThrownBy(() -> cache.blocks(2, 1, 0, 1))
          .hasMessageContaining("block 1 of tensor I32[7] is listed twice");
      assertThatThrownBy(() -> cache.blocks(2, 3)).hasMessageContaining("block 3 lies outside");
      assertThatThrownBy(() -> cache.blocks(2, -1)).hasMessageContaining("lies outside");
    }
  }

  @Test
  void aWrappedBufferKeepsItsRangeAndItsWritability() {
    ByteBuffer buffer =
        ByteBuffer.allocateDirect(12).order(LITTLE_ENDIAN).put(4, (byte) 3).position(4);
    try (Tensor tensor =
        Tensor.wrap(buffer.asReadOnlyBuffer().order(LITTLE_ENDIAN), DType.I32, 2)) {
      assertThat(tensor.ints().get(0)).isEqualTo(3);
      assertThat(tensor.isWritable()).isFalse();
      assertThat(tensor.ints().isReadOnly()).isTrue();
    }
    assertThatThrownBy(() -> Tensor.wrap(buffer, DType.I32, 3))
        .hasMessageContaining("has 8 remaining");
    assertThatThrownBy(() -> Tensor.wrap(ByteBuffer.allocate(4), DType.I32, 1))
        .hasMessageContaining("on the heap");
  }

  @Test
  void aMessageOwnsItsTensorsOnlyOnceItIsBuilt() {
    Tensor tensor = pool.allocate(DType.U8, 1);
    assertThatThrownBy(TensorMessage.builder().add("w", tensor).add("w", tensor)::build)
        .hasMessageContaining("\"w\" appears twice");
    TensorMessage message = TensorMessage.of("w", tensor);
    assertThatThrownBy(() -> message.tensor("x")).hasMessageContaining("no tensor \"x\"");
    message.close();
    assertThat(tensor.isOpen()).isFalse();
    assertThatThrownBy(() -> TensorMessage.of("again", tensor))
        .hasMessageContaining("\"again\" is closed");
  }

  @ParameterizedTest
  @EnumSource
  void aBigEndianBufferIsRefusedWhereOrderMatters(DType dtype) {
    ByteBuffer buffer = ByteBuffer.allocateDirect(dtype.bits());
    if (dtype.bits() > 8) {
      assertThatThrownBy(() -> Tensor.wrap(buffer, dtype, 8))
          .isInstanceOf(IllegalArgumentException.class)
          .hasMessageContainingAll("big-endian", "order(ByteOrder.LITTLE_ENDIAN)");
      buffer.order(LITTLE_ENDIAN);
    }
    try (Tensor tensor = Tensor.wrap(buffer, dtype, 8)) {
      assertThat(tensor.bytes().order()).isEqualTo(LITTLE_ENDIAN);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 4099, 3_000_001})
  void anAllocationNeverShowsAnEarlierTensor(int bytes) {
    byte[] secret = new byte[bytes];
    Arrays.fill(secret, (byte) 7);
    long address;
    try (Tensor earlier = pool.copyOf(secret)) {
      address = earlier.address();
    }
    try (Tensor reused = pool.allocate(DType.U8, bytes);
        Tensor fresh = pool.allocate(DType.U8, bytes)) {
      assertThat(reused.address()).isEqualTo(address);
      assertThat(reused.bytes().mismatch(ByteBuffer.allocate(bytes))).isEqualTo(-1);
      assertThat(fresh.bytes().mismatch(ByteBuffer.allocate(bytes))).isEqualTo(-1);
    }
  }

  @Test
  void aCopyOntoItselfIsRefusedBeforeAnythingIsWritten() {
    try (Tensor whole = pool.copyOf(new byte[] {0, 1, 2, 3});
        Tensor swapped = whole.blocks(2, 1, 0);
        Tensor even = whole.blocks(1, 0, 2);
        Tensor odd = whole.blocks(1, 1, 3)) {
      assertThatThrownBy(() -> swapped.copyTo(whole)).hasMessageContaining("overlaps");
      even.copyTo(odd).await();
      assertThat(Samples.bytesOf(whole)).containsExactly(0, 0, 2, 2);
    }
  }
}
