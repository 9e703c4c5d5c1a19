package io.tensorferry.examples.onehost;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.CopyReason;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** The manual's page on one host. */
class SealedModelTest {
  private static final int BYTES = 1 << 20;

  @Test
  void onlyASealedModelIsSharedWithNoCopy() throws Exception {
    try (BlockingTensorferry ferry = BlockingTensorferry.create();
        BlockingListener listener = ferry.listen(Endpoint.parse("127.0.0.1:0"));
        BlockingChannel channel = ferry.connect(listener.endpoint());
        BlockingChannel accepted = listener.accept();
        TensorMessage model = TensorMessage.of("w", ferry.pool().allocate(DType.U8, BYTES))) {
      channel.info().handOverProblem().ifPresent(problem -> assumeTrue(false, problem));
      model.tensor("w").bytes().put(BYTES - 1, (byte) 7);
      channel.lend(model);
      List<BlockingChannel> replicas = List.of(channel, channel);

      model.seal();
      for (BlockingChannel replica : replicas) {
        replica.lend(model);
      }

      for (boolean writable : List.of(true, false, false)) {
        try (TensorMessage received = accepted.receive().orElseThrow()) {
          Tensor weights = received.tensor("w");
          assertThat(weights.bytes().get(BYTES - 1)).isEqualTo((byte) 7);
          assertThat(weights.isWritable()).isEqualTo(writable);
        }
      }
      ChannelInfo info = channel.async().inspect().toCompletableFuture().join();
      long handedOver = info.bytesHandedOver();
      Map<CopyReason, Long> copied = info.bytesCopied();
      assertThat(handedOver).isEqualTo(2L * BYTES);
      assertThat(copied).isEqualTo(Map.of(CopyReason.LENT, (long) BYTES));
    }
  }
}
