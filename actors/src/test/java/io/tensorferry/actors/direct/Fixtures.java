package io.tensorferry.actors.direct;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.IntBuffer;
import java.util.Arrays;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.stream.IntStream;

final class Fixtures {
  static final Endpoint ANY_PORT = Endpoint.parse("127.0.0.1:0");

  /** Too many ints to travel at once: the sender needs the receiver's memory first. */
  static final int LARGE = 1 << 16;

  private Fixtures() {}

  static TensorMessage filled(TensorPool pool, int count, int value) {
    int[] values = new int[count];
    Arrays.fill(values, value);
    return TensorMessage.of("x", pool.copyOf(values));
  }

  /** Closes the message, and returns the one value that fills it. */
  static int consume(TensorMessage message) {
    try (message) {
      IntBuffer ints = message.tensor("x").ints();
      assertThat(IntStream.range(0, ints.limit()).map(ints::get).distinct().count()).isOne();
      return ints.get(0);
    }
  }

  static <T> T get(CompletionStage<T> stage) throws Exception {
    return stage.toCompletableFuture().get(60, SECONDS);
  }

  static <E extends Throwable> E failure(CompletionStage<?> stage, Class<E> type) throws Exception {
    Throwable thrown = get(stage.handle((value, error) -> error));
    Throwable cause = thrown instanceof CompletionException ? thrown.getCause() : thrown;
    assertThat(cause).isInstanceOf(type);
    return type.cast(cause);
  }
}
