package io.tensorferry.cluster.internal.broadcast;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.Address;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class HeapSharesTest {
  @Test
  void aSourceThatHasFilledItsShareStopsOnlyItselfUntilItsBroadcastsEnd() {
    HeapShares heap = new HeapShares(10_000);
    BroadcastHeader large = header("busy", 100_000);
    assertThat(heap.tryAdd(large)).isTrue();
    assertThat(heap.tryAdd(header("busy", 1))).isFalse();
    assertThat(heap.tryAdd(header("quiet", 1))).isTrue();

    heap.replace(large, large.withoutLayout());
    assertThat(heap.tryAdd(large)).isTrue();
    assertThat(heap.tryAdd(header("busy", 1))).isFalse();
  }

  @Test
  void broadcastsThatHaveEndedCountUntilTheyAreForgotten() {
    BroadcastHeader ended = header("busy", 1).withoutLayout();
    HeapShares heap = new HeapShares(2000);
    assertThat(heap.tryAdd(ended)).isTrue();
    assertThat(heap.tryAdd(ended)).isTrue();
    assertThat(heap.tryAdd(ended)).isFalse();

    heap.remove(ended);
    assertThat(heap.tryAdd(ended)).isTrue();
  }

  private static BroadcastHeader header(String source, int metadataChars) {
    Descriptor layout =
        new Descriptor(new String[0], new TensorSpec[0], Map.of("k", "v".repeat(metadataChars)));
    return new BroadcastHeader(
        "id", "topic", new Address("akka", "test", source, 1), layout, List.of(), 0);
  }
}
