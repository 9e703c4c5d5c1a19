package io.tensorferry.examples.tensors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorPool;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The manual's copies and shapes. */
class BatchTest {
  private final TensorPool pool = TensorPool.create();

  @AfterEach
  void nothingLeaks() {
    assertThat(pool.bytesInUse()).isZero();
    pool.close();
  }

  @Test
  void floatsAreRoundedToHalves() {
    try (Tensor halves = pool.copyOf(new float[] {1, 0.1f, 1e-7f, 1e5f}, DType.F16, 2, 2)) {
      float[] values = halves.toFloatArray(); // 1.0, 0.099975586, 1.1920929E-7, Infinity
      assertThat(values).containsExactly(1, 0.099975586f, 1.1920929E-7f, Float.POSITIVE_INFINITY);
    }
  }

  @Test
  void aBatchIsSplitAsItWasStacked() {
    List<Tensor> parts;
    try (Tensor flat = pool.copyOf(new int[] {1, 2, 3, 4});
        Tensor last = pool.copyOf(new int[] {5, 6}, 1, 2)) {
      try (Tensor first = flat.reshape(-1, 2); // I32[2, 2]
          Tensor batch = pool.stackRows(List.of(first, last))) { // I32[3, 2]
        parts = batch.splitRows(2, 1); // These stay open.
      }
    }
    assertThat(parts)
        .map(Tensor::toIntArray)
        .containsExactly(new int[] {1, 2, 3, 4}, new int[] {5, 6});
    parts.forEach(Tensor::close);
  }
}
