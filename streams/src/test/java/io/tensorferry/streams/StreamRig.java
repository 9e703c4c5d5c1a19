package io.tensorferry.streams;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.typed.ActorSystem;
import akka.stream.javadsl.Sink;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.ByteBuffer;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.function.Consumer;

/** One actor system for both ends of a stream, and numbered messages. */
final class StreamRig implements AutoCloseable {
  static final Endpoint ANY_PORT = Endpoint.parse("127.0.0.1:0");
  static final int SMALL = 8;
  static final int MIB = 1 << 20;

  private final ActorTestKit kit =
      ActorTestKit.create(
          ConfigFactory.parseString(
                  """
                  akka.test.single-expect-default = 60s
                  akka.stream.materializer.subscription-timeout.timeout = 60s
                  akka.actor.testkit.typed { single-expect-default = 60s, system-shutdown-default = 60s }
                  """)
              .withFallback(ConfigFactory.load()));

  final ActorSystem<Void> system = kit.system();
  final Tensorferry ferry = Tensorferry.get(system);

  TensorMessage message(int bytes, int number) {
    Tensor tensor = ferry.allocate(DType.U8, bytes);
    tensor.bytes().putInt(0, number).putInt(bytes - Integer.BYTES, number);
    return TensorMessage.of("x", tensor);
  }

  /** Closes the message, and returns its number. */
  static int consume(TensorMessage message) {
    try (message) {
      ByteBuffer bytes = message.tensor("x").bytes();
      assertThat(bytes.getInt(bytes.limit() - Integer.BYTES)).isEqualTo(bytes.getInt(0));
      return bytes.getInt(0);
    }
  }

  Endpoint serve(ChannelSettings settings, Consumer<TensorStreams.Incoming> onPeer) {
    return get(
        TensorStreams.listen(system, ANY_PORT, settings)
            .to(Sink.foreach(onPeer::accept))
            .run(system));
  }

  void await(Runnable assertion) {
    kit.createTestProbe()
        .awaitAssert(
            () -> {
              assertion.run();
              return null;
            });
  }

  void awaitNothingHeld() {
    await(() -> assertThat(ferry.pool().bytesInUse()).isZero());
  }

  @Override
  public void close() {
    kit.shutdownTestKit();
  }

  static <T> T get(CompletionStage<T> stage) {
    return stage.toCompletableFuture().copy().orTimeout(60, SECONDS).join();
  }

  static Throwable failure(CompletionStage<?> stage) {
    Throwable thrown = get(stage.handle((value, error) -> error));
    assertThat(thrown).as("the stage's failure").isNotNull();
    return thrown instanceof CompletionException ? thrown.getCause() : thrown;
  }
}
