package io.tensorferry.actors.internal.send;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.internal.config.ChannelLimits;
import io.tensorferry.protocol.internal.MessageLimits;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** A send may pass the gate after a close, and still reach the mailbox ahead of it. */
class SendGateTest {
  private final SendGate gate =
      new SendGate(
          new ChannelLimits(MessageLimits.PROTOCOL, /* queuedSends= */ 1, 0, 0, 0, 0, 0, 0),
          new MemoryCap(1 << 20, () -> {}));
  private final Outgoing first = newSend();

  @Test
  void aCloseDoesNotLiftARefusal() {
    assertThat(gate.admit(first)).isNull();
    assertThat(gate.admit(newSend()).needsResume()).isTrue();
    first.releaseMemory();
    gate.close();
    assertThat(gate.admit(newSend())).isEqualTo(SendGate.CLOSING);
    assertThat(gate.undelivered.count()).isEqualTo(1);
  }

  @Test
  void nothingFollowsASendThatWasRefusedAfterAClose() {
    assertThat(gate.admit(first)).isNull();
    gate.close();
    assertThat(gate.admit(newSend())).isEqualTo(SendGate.CLOSING);
    first.releaseMemory();
    assertThat(gate.admit(newSend())).isEqualTo(SendGate.CLOSING);
    assertThat(gate.undelivered.count()).isZero();
    assertThat(gate.needsResume()).isFalse();
  }

  private static Outgoing newSend() {
    return new Outgoing(TensorAccess.get().pin(TensorMessage.of(Map.of())));
  }
}
