package io.tensorferry.tensors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Reshaping, stacking, splitting and sharing. */
class RowsTest {
  private final TensorPool pool = TensorPool.create();
  private final List<Tensor> owned = new ArrayList<>();

  @AfterEach
  void nothingLeaks() {
    owned.forEach(Tensor::close);
    assertThat(pool.bytesInUse()).isZero();
    pool.close();
  }

  @Test
  void aReshapeSharesTheMemoryAndOutlivesItsParent() {
    Tensor flat = counting(6);
    Tensor matrix = own(flat.reshape(-1, 3));
    assertThat(matrix.shape()).containsExactly(2, 3);
    assertThat(matrix.address()).isEqualTo(flat.address());
    flat.seal().close();
    assertThat(matrix.ints().get(5)).isEqualTo(5);
    assertThat(matrix.isWritable()).isFalse();
    assertThatThrownBy(() -> flat.reshape(6)).hasMessageContaining("is closed");
  }

  @Test
  void scalarsEmptyTensorsAndBlockListsAreReshaped() {
    Tensor scalar = own(counting(1).reshape());
    assertThat(scalar.shape()).isEmpty();
    assertThat(own(scalar.reshape(1, -1)).shape()).containsExactly(1, 1);
    assertThat(own(counting(0).reshape(-1, 7)).shape()).containsExactly(0, 7);
    assertThat(own(counting(0).reshape(7, 0)).shape()).containsExactly(7, 0);
    Tensor blocks = own(own(counting(6).blocks(2, 2, 0)).reshape(1, 4));
    assertThat(blocks.ints(0, 2)).isEqualTo(IntBuffer.wrap(new int[] {4, 5}));
  }

  @Test
  void aShapeOfAnotherSizeIsRefused() {
    Tensor six = counting(6);
    long[][] wrong = {{}, {3}, {12}, {4, -1}, {-1, 4}, {0}, {6, 0}, {6, 1L << 32, 1L << 32}};
    for (long[] shape : wrong) {
      assertThatThrownBy(() -> six.reshape(shape)).hasMessageContaining("a shape of 6 elements");
    }
    assertThatThrownBy(() -> counting(0).reshape(1)).hasMessageContaining("of 0 elements");
    assertThatThrownBy(() -> six.reshape(-1, -1)).hasMessageContaining("only one dimension");
    assertThatThrownBy(() -> six.reshape(-2, 3)).hasMessageContaining("must be -1");
    assertThatThrownBy(() -> counting(0).reshape(0, -1)).hasMessageContaining("any size");
  }

  @Test
  void splittingUndoesStackingWithNoCopy() {
    Tensor source = own(counting(8).reshape(4, 2)).seal();
    List<Tensor> parts =
        List.of(own(source.slice(3, 1)), own(source.slice(0, 0)), own(source.blocks(1, 2, 0)));
    Tensor whole = own(pool.stackRows(parts));
    assertThat(whole.spec()).isEqualTo(TensorSpec.of(DType.I32, 3, 2));
    assertThat(whole.ints()).isEqualTo(IntBuffer.wrap(new int[] {6, 7, 4, 5, 0, 1}));
    assertThat(whole.isWritable()).isTrue();
    assertThat(parts).allMatch(Tensor::isOpen);

    List<Tensor> split = whole.splitRows(1, 0, 2);
    owned.addAll(split);
    assertThat(split).map(Tensor::spec).isEqualTo(parts.stream().map(Tensor::spec).toList());
    assertThat(split.get(2).address()).isEqualTo(whole.address() + 8);
    whole.close();
    assertThat(split.get(2).ints()).isEqualTo(IntBuffer.wrap(new int[] {4, 5, 0, 1}));
  }

  @Test
  void packedRowsAreCutOnlyBetweenBytes() {
    Tensor part = own(pool.allocate(DType.F4, 2, 3));
    part.bytes().put(new byte[] {1, 2, 3});
    Tensor whole = own(pool.stackRows(List.of(part, part)));
    List<Tensor> halves = whole.splitRows(2, 2);
    owned.addAll(halves);
    assertThat(halves.get(1).bytes()).isEqualTo(part.bytes());
    assertThatThrownBy(() -> whole.splitRows(2, 1, 1)).hasMessageContaining("middle of a byte");
    assertThatThrownBy(() -> whole.slice(1, 2)).hasMessageContaining("middle of a byte");
    assertThatThrownBy(() -> whole.blocks(1, 0, 2)).hasMessageContaining("middle of a byte");
  }

  @Test
  void rowsBeyond2GiBAreReshapedAndSplit() {
    Tensor flat = own(pool.allocateUninitialized(DType.U8, 3L << 30));
    List<Tensor> parts = own(flat.reshape(-1, 1 << 20)).splitRows(3071, 1);
    owned.addAll(parts);
    assertThat(parts.get(1).address()).isEqualTo(flat.address() + (3071L << 20));
  }

  @Test
  void partsThatDoNotFitAreRefused() {
    Tensor six = counting(6);
    for (Tensor other : List.of(own(six.reshape(6, 1)), own(pool.allocate(DType.U32, 6)))) {
      assertThatThrownBy(() -> pool.stackRows(List.of(six, other)))
          .hasMessageContaining("cannot stack tensor " + other.spec() + " on I32[6]");
    }
    Tensor scalar = own(pool.allocate(DType.I32));
    assertThatThrownBy(() -> pool.stackRows(List.of(six, scalar))).hasMessageContaining("scalar");
    assertThatThrownBy(() -> scalar.splitRows(1)).hasMessageContaining("scalar");
    assertThatThrownBy(() -> pool.stackRows(List.of())).hasMessageContaining("at least one");
    Tensor tall = own(pool.allocate(DType.U8, Long.MAX_VALUE, 0));
    assertThatThrownBy(() -> pool.stackRows(List.of(tall, tall, tall)))
        .hasMessageContaining("overflow");
    for (long[] counts :
        new long[][] {{}, {5}, {3, 4}, {7, -1}, {Long.MAX_VALUE, Long.MAX_VALUE, 8}}) {
      assertThatThrownBy(() -> six.splitRows(counts)).hasMessageContaining("add up to 6");
    }
  }

  @Test
  void aSharedMessageOutlivesItsOriginal() {
    TensorMessage message =
        TensorMessage.builder()
            .add("b", counting(2))
            .add("a", counting(3))
            .metadata("k", "v")
            .build();
    long address = message.tensor("a").address();
    try (TensorMessage share = message.share()) {
      message.close();
      assertThat(share.tensors().keySet()).containsExactly("b", "a");
      assertThat(share.metadata()).containsEntry("k", "v");
      assertThat(share.tensor("a").address()).isEqualTo(address);
      assertThatThrownBy(message::share).hasMessageContaining("is closed");
      share.tensor("a").close();
      assertThatThrownBy(share::share).hasMessageContaining("is closed");
    }
  }

  private Tensor counting(int length) {
    return own(pool.copyOf(IntStream.range(0, length).toArray()));
  }

  private Tensor own(Tensor tensor) {
    owned.add(tensor);
    return tensor;
  }
}
