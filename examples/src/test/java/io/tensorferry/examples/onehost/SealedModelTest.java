package io.tensorferry.examples.onehost;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.abort;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.CopyReason;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;

/** The manual's page on one host. */
class SealedModelTest {
  private static final int BYTES = 1 << 20;
  private static final ActorTestKit KIT = ActorTestKit.create();

  @AfterAll
  static void terminate() {
    KIT.shutdownTestKit();
  }

  @Test
  void onlyASealedModelIsSharedWithNoCopy() throws Exception {
    Tensor weights = Tensorferry.get(KIT.system()).allocate(DType.U8, BYTES);
    weights.bytes().put(BYTES - 1, (byte) 7);
    try (TensorMessage model = TensorMessage.of("w", weights);
        var pair = ChannelPair.openAsync(KIT.system())) {
      AsyncChannel channel = pair.client();
      channel.info().handOverProblem().ifPresent(problem -> abort(problem));
      channel.lend(model).result().toCompletableFuture().get(60, SECONDS);
      List<AsyncChannel> replicas = List.of(channel, channel);

      model.seal();
      for (AsyncChannel replica : replicas) {
        replica.lend(model);
      }

      // Sends are counted in order, so this one's answer comes after the others are.
      channel.lend(model).result().toCompletableFuture().get(60, SECONDS);
      for (boolean writable : List.of(true, false, false, false)) {
        try (TensorMessage received = pair.server().receive().get(60, SECONDS).orElseThrow()) {
          assertThat(received.tensor("w").bytes().get(BYTES - 1)).isEqualTo((byte) 7);
          assertThat(received.tensor("w").isWritable()).isEqualTo(writable);
        }
      }
      ChannelInfo info = channel.inspect().toCompletableFuture().join();
      long handedOver = info.bytesHandedOver();
      Map<CopyReason, Long> copied = info.bytesCopied();
      assertThat(handedOver).isEqualTo(3L * BYTES);
      assertThat(copied).isEqualTo(Map.of(CopyReason.LENT, (long) BYTES));
    }
  }
}
