package io.tensorferry.examples.tensors;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.RootAllocator;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;

class ArrowBufferTest {
  private static final ActorTestKit KIT = ActorTestKit.create();

  @AfterAll
  static void terminate() {
    KIT.shutdownTestKit();
  }

  static Tensor toTensor(ArrowBuf data, int rows) {
    ByteBuffer bytes = data.nioBuffer(0, rows * Long.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    Tensor tensor = Tensor.wrap(bytes, data::close, DType.I64, rows);
    data.getReferenceManager().retain();
    return tensor;
  }

  @Test
  void aBufferOutlivesItsOwnersCloseUntilItIsSent() throws Exception {
    try (var allocator = new RootAllocator();
        var pair = ChannelPair.openAsync(KIT.system())) {
      Tensor ids;
      try (ArrowBuf data = allocator.buffer(64)) {
        data.writeLong(7);
        data.writeLong(1L << 40);
        ids = toTensor(data, 2);
        assertThat(ids.address()).isEqualTo(data.memoryAddress());
      }
      assertThat(allocator.getAllocatedMemory()).isEqualTo(64);

      pair.client().send(TensorMessage.of("ids", ids));

      try (TensorMessage message = pair.server().receive().get(60, SECONDS).orElseThrow()) {
        assertThat(message.tensor("ids").toLongArray()).containsExactly(7, 1L << 40);
      }
      KIT.createTestProbe()
          .awaitAssert(
              Duration.ofSeconds(60), () -> assertThat(allocator.getAllocatedMemory()).isZero());
    }
  }
}
