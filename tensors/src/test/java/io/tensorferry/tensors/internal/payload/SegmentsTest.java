package io.tensorferry.tensors.internal.payload;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class SegmentsTest {
  private final Tensor parent = Tensor.wrap(ByteBuffer.allocateDirect(1 << 20), DType.U8, 1 << 20);

  @Test
  void neighboursMergeAndOffsetsFindTheirSegment() {
    Segments segments =
        new Segments(pin(parent.blocks(4096, 3, 4, 9), parent.slice(0, 0), parent.slice(0, 10)));
    assertThat(IntStream.range(0, segments.count()).mapToLong(segments::end))
        .containsExactly(8192L, 12_288L, 12_298L);
    assertThat(LongStream.of(0, 8191, 8192, 12_297).mapToInt(segments::indexAt))
        .containsExactly(0, 0, 1, 2);
    assertThat(segments.isDirect(2)).isFalse();
  }

  @Test
  void noChunkOfTheAdvisedSizeNeedsMoreEntriesThanTheDeviceHas() {
    Segments segments =
        new Segments(pin(parent.blocks(8192, IntStream.range(0, 60).map(i -> 2 * i).toArray())));
    int chunk = segments.maxChunkBytes(8, 1 << 20);
    assertThat(chunk).isEqualTo(7 * 8192);
    assertThat(segments.indexAt(8191 + chunk - 1) - segments.indexAt(8191) + 1).isEqualTo(8);
    assertThat(segments.maxChunkBytes(60, 1 << 20)).isEqualTo(1 << 20);
  }

  @Test
  void overlappingTargetsAreNamed() {
    assertThat(pin(parent.slice(0, 10), parent.slice(10, 10)).problemAsTarget()).isNull();
    assertThat(
            pin(parent.slice(0, 10), parent.slice(50, 1), parent.blocks(3, 9, 3)).problemAsTarget())
        .contains("\"t0\" and \"t2\" overlap");
  }

  private static Payload pin(Tensor... tensors) {
    TensorMessage.Builder message = TensorMessage.builder();
    for (int i = 0; i < tensors.length; i++) {
      message.add("t" + i, tensors[i]);
    }
    return TensorAccess.get().pin(message.build());
  }
}
