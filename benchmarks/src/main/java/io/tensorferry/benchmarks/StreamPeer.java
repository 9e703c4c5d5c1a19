package io.tensorferry.benchmarks;

import static java.util.Objects.requireNonNull;

import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.LongBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;

/**
 * A JVM of {@code benchmarks/python/run}. It prints its address, and drains what is sent there. For
 * each line {@code ADDRESS SECONDS} of its input, it streams and prints the bytes per second.
 */
final class StreamPeer {
  private static final int ELEMENTS = (64 << 20) / Long.BYTES;
  private static final int IN_FLIGHT = 4;

  private StreamPeer() {}

  public static void main(String[] arguments) throws IOException, InterruptedException {
    // What a failure leaves to measure is of no use, and nor is an orderly shutdown.
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, error) -> {
          System.err.println("StreamPeer: " + error);
          Runtime.getRuntime().halt(1);
        });
    BlockingTensorferry ferry =
        BlockingTensorferry.create(
            ConfigFactory.parseString("tensorferry.channel.providers = [tcp]"));
    BlockingListener listener = ferry.listen(Endpoint.parse("127.0.0.1:0"));
    new Thread(() -> drainNextPeer(listener)).start();
    TensorMessage source =
        TensorMessage.of("x", ferry.pool().allocateUninitialized(DType.I64, ELEMENTS));
    LongBuffer values = source.tensor("x").longs();
    while (values.hasRemaining()) {
      values.put(values.position());
    }
    System.out.println(listener.endpoint());

    Map<String, BlockingChannel> channels = new HashMap<>();
    Scanner input = new Scanner(System.in, StandardCharsets.UTF_8);
    while (input.hasNext()) {
      String address = input.next();
      if (!channels.containsKey(address)) {
        channels.put(address, ferry.connect(Endpoint.parse(address)));
      }
      BlockingChannel channel = requireNonNull(channels.get(address));
      System.out.println(stream(channel, source, Double.parseDouble(input.next())));
    }
    Runtime.getRuntime().halt(0);
  }

  private static double stream(BlockingChannel channel, TensorMessage source, double seconds) {
    Queue<CompletableFuture<?>> open = new ArrayDeque<>();
    long startNs = System.nanoTime();
    long count = 0;
    for (; count == 0 || System.nanoTime() - startNs < seconds * 1e9; count++) {
      if (open.size() == IN_FLIGHT) {
        open.remove().join();
      }
      open.add(channel.async().lend(source, Send::confirmDelivery).result().toCompletableFuture());
    }
    open.forEach(CompletableFuture::join);
    return 1e9 * count * source.byteSize() / (System.nanoTime() - startNs);
  }

  private static void drainNextPeer(BlockingListener listener) {
    try {
      BlockingChannel channel = listener.accept();
      new Thread(() -> drainNextPeer(listener)).start();
      for (var next = channel.receive(); next.isPresent(); next = channel.receive()) {
        try (TensorMessage message = next.get()) {
          LongBuffer values = message.tensor("x").longs();
          if (values.get(ELEMENTS - 1) != ELEMENTS - 1) {
            throw new IllegalStateException("a message is damaged");
          }
          values.put(ELEMENTS - 1, 0); // The memory is used again.
        }
      }
    } catch (IOException | InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }
}
