package io.tensorferry.examples.tensors;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.UnpooledByteBufAllocator;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletionStage;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;

/** Sends buffers that Netty's pool hands to the next request as soon as they are released. */
class NettyBufferTest {
  private static final int FLOATS = 1 << 18;
  private static final ActorTestKit KIT = ActorTestKit.create();

  @AfterAll
  static void terminate() {
    KIT.shutdownTestKit();
  }

  static CompletionStage<Outcome> forward(ByteBuf body, AsyncChannel channel) {
    ByteBuffer bytes = body.nioBuffer().order(ByteOrder.LITTLE_ENDIAN);
    Tensor tensor = Tensor.wrap(bytes, body::release, DType.F32, bytes.remaining() / Float.BYTES);
    body.retain(); // For the tensor. The caller releases its own reference as usual.
    return channel.send(TensorMessage.of("x", tensor)).result();
  }

  @Test
  void eachRequestArrivesWithItsOwnBytesAndEveryBufferGoesBack() throws Exception {
    List<ByteBuf> bodies = new ArrayList<>();
    try (var pair = ChannelPair.openAsync(KIT.system())) {
      for (int request = 0; request < 32; request++) {
        // The second kind is freed by its release.
        ByteBuf body =
            bodyOf(
                request,
                request % 2 == 0 ? ByteBufAllocator.DEFAULT : UnpooledByteBufAllocator.DEFAULT);
        bodies.add(body);
        forward(body, pair.client());
        body.release();
      }
      for (int request = 0; request < bodies.size(); request++) {
        try (TensorMessage message = pair.server().receive().get(60, SECONDS).orElseThrow()) {
          float[] values = new float[FLOATS];
          Arrays.fill(values, request);
          assertThat(message.tensor("x").floats().mismatch(FloatBuffer.wrap(values))).isEqualTo(-1);
        }
      }
    }
    bodies.forEach(NettyBufferTest::awaitRelease);
  }

  @Test
  void aSendThatFailsGivesTheBufferBackToo() throws Exception {
    AsyncChannel closed;
    try (var pair = ChannelPair.openAsync(KIT.system())) {
      closed = pair.client();
    }
    ByteBuf body = bodyOf(1, ByteBufAllocator.DEFAULT);
    var sent = forward(body, closed).handle((outcome, failure) -> outcome == Outcome.SENT);
    body.release();
    assertThat(sent.toCompletableFuture().get(60, SECONDS)).isFalse();
    awaitRelease(body);
  }

  private static ByteBuf bodyOf(float value, ByteBufAllocator allocator) {
    ByteBuf body = allocator.directBuffer(FLOATS * Float.BYTES);
    for (int i = 0; i < FLOATS; i++) {
      body.writeFloatLE(value);
    }
    return body;
  }

  private static void awaitRelease(ByteBuf body) {
    KIT.createTestProbe()
        .awaitAssert(Duration.ofSeconds(60), () -> assertThat(body.refCnt()).isZero());
  }
}
