package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Outcome;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** All native memory counts against one cap, and load does not make it grow. */
class NativeMemoryTest extends SharedRig {
  private static final int MIB = 1 << 20;

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void channelsAndTensorsShareTheCap(String provider) {
    String allowed = "providers = [" + provider + "]";
    try (Rig capped = new Rig(provider, "tensorferry.max-native-memory = 4MiB")) {
      try (Tensor all = capped.ferry.allocate(DType.U8, 4 * MIB)) {
        assertThatThrownBy(() -> capped.ferry.allocate(all.dtype(), 1))
            .hasMessageContaining("tensorferry.max-native-memory");
        End starved = capped.dial(rig.listen(rig.end().ref(), allowed), "");
        assertThat(starved.expectClosed(Kind.INCOMPATIBLE).reason().message())
            .contains("tensorferry.max-native-memory");
      }
      // The pool still holds the idle block, and gives it up for the channel.
      End client = capped.dial(rig.listen(rig.end().ref(), allowed), "");
      client.first(Established.class);
      // Frame buffers alone would leave room for this, but not with rings or socket buffers.
      try (Tensor most = capped.ferry.allocate(DType.U8, provider.equals("shm") ? MIB : 3 * MIB)) {
        long rest = provider.equals("shm") ? 2 * MIB : 3 * MIB / 4;
        assertThatThrownBy(() -> capped.ferry.allocate(most.dtype(), rest))
            .hasMessageContaining("tensorferry.max-native-memory");
      }
      client.tell(Channel.close());
      client.expectClosed(Kind.CLOSED);
      capped.ferry.allocate(DType.U8, 4 * MIB).close();
    }
  }

  @Test
  void idlePoolMemoryGoesBack() {
    try (Rig brief = new Rig("tcp", "tensorferry.pool-idle-time = 10ms")) {
      Tensor tensor = brief.ferry.allocate(DType.U8, 32 * MIB);
      long held = MemoryCap.processBytes();
      tensor.close();
      Rig.awaitTrue(() -> "the pool kept it", () -> MemoryCap.processBytes() <= held - 32 * MIB);
    }
  }

  @Test
  void aSlowReceiverStopsItsSenderBeforeItReachesTheCap() {
    try (Rig capped = new Rig("tcp", "tensorferry.max-native-memory = 24MiB")) {
      End server = capped.end();
      Endpoint endpoint = capped.listen(server.ref(), "guaranteed-budget = 0");
      End client = rig.dial(endpoint, "");
      for (int i = 0; i < 8; i++) {
        client.send(i, 4 * MIB);
      }
      server.first(Established.class);
      Rig.awaitTrue(() -> "nothing waits", () -> server.inspect().isWaitingForMemory());
      for (int i = 0; i < 8; i++) {
        assertThat(server.inspect().heldBytes()).isLessThanOrEqualTo(12 * MIB);
        server.receive(i, 4 * MIB);
        client.expectAnswer(i, Outcome.DELIVERED);
      }
    }
  }

  /** The receiver takes one message for every ten that the sender makes. */
  @ParameterizedTest
  @CsvSource({"shm, 4096", "shm, 262144", "tcp, 4096", "tcp, 262144"})
  void aSenderTenTimesFasterThanItsReceiverLeavesBothFlat(String provider, int bytes) {
    int rounds = 100;
    long share = 16L * bytes;
    String settings =
        "providers = [%s], budget = %d, window = %d, max-queued-bytes = %d"
            .formatted(provider, share, share, share);
    Link link = rig.open(settings, settings);
    End client = link.client();
    long before = MemoryCap.processBytes();
    int token = 0;
    for (int round = 0; round < rounds; round++) {
      client.tell(Channel.resume());
      for (int i = 0; i < 10; i++) {
        client.tell(Channel.send(rig.buffers(bytes)).answerTo(client.ref(), token++));
      }
      link.server().take(Received.class).message().close();
      assertThat(client.inspect().waitingBytes()).isLessThanOrEqualTo(share);
      assertThat(link.server().inspect().heldBytes()).isLessThanOrEqualTo(share);
      // The queue, the window, the budget, and this round's ten. A slab may be nearly empty.
      assertThat(rig.ferry.pool().bytesInUse()).isLessThanOrEqualTo(4 * share);
      assertThat(MemoryCap.processBytes() - before).isLessThanOrEqualTo(4 * share + MIB);
    }
    assertThat(client.all(Answer.class).stream().filter(Answer::needsResume).count())
        .isGreaterThan(8L * rounds);
  }
}
