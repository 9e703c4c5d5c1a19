package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.ByteBuffer;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Bad input fails one operation, says which tensor is at fault, and leaves the channel alive. */
interface BadInputContract extends OnRig {
  @Test
  default void unsuitableMemoryLeavesTheOfferOpenAndTheMemoryWithTheCaller() {
    Link link = rig().open("", "receive-mode = offers");
    link.client().send(0, LARGE);
    Offer offer = link.server().take(Offer.class);
    ByteBuffer readOnly = ByteBuffer.allocateDirect(LARGE).asReadOnlyBuffer();
    for (TensorMessage unsuitable :
        List.of(
            rig().buffers(LARGE - 1),
            TensorMessage.of("t0", rig().ferry.allocate(DType.I8, LARGE)),
            TensorMessage.of("t0", rig().ferry.allocate(DType.U8, 2, LARGE / 2)),
            TensorMessage.of("other", rig().ferry.allocate(DType.U8, LARGE)),
            TensorMessage.of("t0", Tensor.wrap(readOnly, DType.U8, LARGE)))) {
      try (unsuitable) {
        assertThatThrownBy(() -> offer.accept(unsuitable))
            .isInstanceOf(IllegalArgumentException.class)
            .hasMessageContaining("t0");
        assertThat(unsuitable.isOpen()).isTrue();
      }
    }
    try (TensorMessage closed = rig().buffers(LARGE)) {
      closed.tensor("t0").close();
      assertThatThrownBy(() -> offer.accept(closed))
          .isInstanceOf(IllegalStateException.class)
          .hasMessageContaining("t0");
    }
    offer.accept(rig().buffers(LARGE));
    link.server().receive(0, LARGE);
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  default void aPostThatDoesNotMatchFailsAtBothEnds(int bytes) {
    Link link = rig().open("", "receive-mode = posted");
    link.server().tell(Channel.post(rig().buffers(bytes + 1)));
    link.server().tell(Channel.post(rig().buffers(LARGE)));
    link.client().tell(Channel.send(rig().message(0, bytes)).answerTo(link.client().ref(), 0));

    assertThat(link.client().expectAnswer(0, DECLINED).reason())
        .contains("t0", "U8[" + bytes + "]");
    assertThat(link.server().take(Returned.class).reason())
        .contains("t0", "U8[" + (bytes + 1) + "]");
    link.expectAlive();
  }

  @Test
  default void aPostToAChannelThatTakesNoneComesBack() {
    Link link = rig().open();
    link.server().tell(Channel.post(rig().buffers(LARGE)));
    assertThat(link.server().take(Returned.class).reason()).contains("ReceiveMode.POSTED");
    link.expectAlive();
  }

  @Test
  default void blocksMustNotOverlapOrLieOutsideTheirParent() {
    try (Tensor cache = rig().ferry.allocate(DType.F32, 8, 16);
        TensorMessage overlapping =
            TensorMessage.builder()
                .add("keys", cache.blocks(2, 0, 3))
                .add("values", cache.slice(5, 2))
                .build()) {
      assertThatThrownBy(() -> cache.blocks(2, 1, 1))
          .hasMessageContainingAll("F32[8, 16]", "overlap");
      assertThatThrownBy(() -> cache.blocks(2, 4)).hasMessageContainingAll("F32[8, 16]", "outside");
      assertThatThrownBy(() -> cache.blocks(2, -1))
          .hasMessageContainingAll("F32[8, 16]", "outside");
      assertThatThrownBy(() -> cache.slice(7, 2)).hasMessageContainingAll("F32[8, 16]", "outside");
      assertThatThrownBy(() -> Channel.post(overlapping))
          .hasMessageContainingAll("keys", "values", "overlap");
    }
  }

  @Test
  default void aClosedTensorFailsInTheCallersThread() {
    Link link = rig().open();
    try (TensorMessage message = rig().buffers(SMALL, SMALL)) {
      message.tensor("t1").close();
      assertThatThrownBy(() -> Channel.send(message)).hasMessageContainingAll("t1", "closed");
      assertThatThrownBy(() -> Channel.lend(message, link.client().ref(), 0))
          .hasMessageContainingAll("t1", "closed");
      assertThatThrownBy(() -> Channel.post(message)).hasMessageContainingAll("t1", "closed");
      assertThat(message.tensor("t0").isOpen()).isTrue();
    }
    link.expectAlive();
  }

  @Test
  default void duplicateNamesAndShapesThatOverflowNeverBecomeAMessage() {
    try (Tensor tensor = rig().ferry.allocate(DType.U8, 1)) {
      assertThatThrownBy(
              () -> TensorMessage.builder().add("bias", tensor).add("bias", tensor).build())
          .isInstanceOf(IllegalArgumentException.class)
          .hasMessageContaining("bias");
    }
    assertThatThrownBy(() -> rig().ferry.allocate(DType.F32, 1L << 32, 1L << 32))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll("F32[4294967296, 4294967296]", "overflows");
  }
}
