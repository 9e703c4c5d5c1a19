package io.tensorferry.tensors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class SealTest {
  @AutoClose private final TensorPool pool = TensorPool.create();

  @Test
  void itHoldsForEveryHandleWhetherMadeBeforeOrAfter() {
    try (Tensor tensor = pool.copyOf(new int[] {1, 2, 3, 4}, 4);
        Tensor share = tensor.share();
        Tensor slice = tensor.slice(1, 2)) {
      assertThat(slice.seal().seal()).isSameAs(slice);
      try (Tensor later = tensor.blocks(1, 3)) {
        assertThat(new Tensor[] {tensor, share, slice, later}).noneMatch(Tensor::isWritable);
      }
      assertThat(share.ints().get(3)).isEqualTo(4);
      assertThatThrownBy(() -> share.ints().put(0, 9)).isInstanceOf(ReadOnlyBufferException.class);
    }
  }

  @Test
  void aSealedTensorCanBeCopiedFromButNotTo() {
    try (Tensor sealed = pool.copyOf(new int[] {5}).seal();
        Tensor copy = pool.allocate(sealed.spec())) {
      assertThatThrownBy(() -> copy.copyTo(sealed)).hasMessageContaining("must be writable");
      sealed.copyTo(copy);
      assertThat(copy.ints().get()).isEqualTo(5);
      assertThat(copy.isWritable()).isTrue();
    }
  }

  @Test
  void itEndsWithTheAllocation() {
    Tensor sealed = pool.allocate(DType.U8, 100).seal();
    long address = sealed.address();
    sealed.close();
    try (Tensor next = pool.allocate(DType.U8, 100)) {
      assertThat(next.address()).isEqualTo(address);
      assertThat(next.isWritable()).isTrue();
      assertThatThrownBy(sealed::seal).hasMessageContaining("closed");
    }
  }

  @Test
  void aMessageSealsItsOwnTensorsAndNoOthers() {
    ByteBuffer buffer = ByteBuffer.allocateDirect(8);
    TensorMessage message =
        TensorMessage.builder()
            .add("pooled", pool.allocate(DType.U8, 8))
            .add("empty", pool.allocate(DType.U8, 0))
            .add("wrapped", Tensor.wrap(buffer, DType.U8, 8))
            .build();
    try (message;
        Tensor neighbour = pool.allocate(DType.U8, 8);
        Tensor empty = pool.allocate(DType.U8, 0);
        Tensor wrapped = Tensor.wrap(buffer, DType.U8, 8)) {
      assertThat(message.seal().tensors().values()).noneMatch(Tensor::isWritable);
      assertThat(new Tensor[] {neighbour, empty, wrapped}).allMatch(Tensor::isWritable);
    }
    assertThatThrownBy(message::seal).hasMessageContaining("closed");
  }
}
