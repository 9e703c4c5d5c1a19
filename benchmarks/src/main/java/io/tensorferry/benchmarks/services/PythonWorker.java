package io.tensorferry.benchmarks.services;

import static io.tensorferry.benchmarks.services.Report.median;
import static io.tensorferry.benchmarks.services.Report.number;
import static io.tensorferry.benchmarks.services.Report.spread;
import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.grpc.ManagedChannel;
import io.tensorferry.benchmarks.FreshWords;
import io.tensorferry.protocol.DType;
import io.tensorferry.services.PythonWorkers;
import io.tensorferry.services.ServiceClient;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.function.LongSupplier;
import java.util.stream.DoubleStream;

/** Calls workers/image_model.py. All of a call is overhead, but for the writing of its images. */
final class PythonWorker {
  private static final long[] SHAPE = {32, 3, 224, 224};
  private static final int BYTES = 32 * 3 * 224 * 224 * Float.BYTES;
  private static final int PAGE_BYTES = 4096;
  private static final Duration TIMEOUT = Duration.ofSeconds(60);
  private static final double LIMIT = 0.05;

  private final byte[] reused = new byte[BYTES];
  private long seed;

  private PythonWorker() {}

  static void measure(Report report) {
    String python = System.getProperty("benchmarks.python");
    int port = Replica.takePorts(1);
    Process server = Replica.start(List.of(python, "-m", "image_model", Integer.toString(port)));
    ManagedChannel grpc = Grpc.channel(List.of(port), false);
    try (PythonWorkers workers =
        PythonWorkers.builder(Ours.FERRY.system(), python, "image_model:predict").start().join()) {
      PythonWorker caller = new PythonWorker();
      ServiceClient client = workers.client();
      double[][] millis =
          Samples.alternate(
              List.of(),
              () -> millis(() -> caller.callNs(client)),
              () -> millis(() -> caller.callNs(grpc)));
      report.show("Overhead, ms", spread(millis[0]), spread(millis[1]));
      double ratio = median(millis[0]) / median(millis[1]);
      report.judge("Overhead, × gRPC's", number(ratio), "", "≤ " + LIMIT, ratio <= LIMIT);
    } finally {
      grpc.shutdownNow();
      server.destroyForcibly();
    }
  }

  private static double millis(LongSupplier callNs) {
    DoubleStream.Builder times = DoubleStream.builder();
    long startNs = System.nanoTime();
    while (System.nanoTime() - startNs < Samples.SAMPLE_NS) {
      times.add(callNs.getAsLong() / 1e6);
    }
    return median(times.build().toArray());
  }

  private long callNs(ServiceClient client) {
    long startNs = System.nanoTime();
    Tensor images = Ours.FERRY.pool().allocateUninitialized(DType.F32, SHAPE);
    long writingNs = writeNs(images.bytes());
    try (TensorMessage reply = client.call(TensorMessage.of("x", images), TIMEOUT).join()) {
      check(reply.tensor("y").bytes());
    }
    return System.nanoTime() - startNs - writingNs;
  }

  private long callNs(ManagedChannel channel) {
    long startNs = System.nanoTime();
    long writingNs = writeNs(ByteBuffer.wrap(reused));
    check(ByteBuffer.wrap(Grpc.callAndWait(channel, reused, TIMEOUT)));
    return System.nanoTime() - startNs - writingNs;
  }

  private long writeNs(ByteBuffer images) {
    long startNs = System.nanoTime();
    FreshWords.write(images.order(LITTLE_ENDIAN).asLongBuffer(), ++seed);
    return System.nanoTime() - startNs;
  }

  /** The first four bytes of each page. */
  private void check(ByteBuffer reply) {
    boolean right = reply.order(LITTLE_ENDIAN).capacity() == BYTES / PAGE_BYTES * Float.BYTES;
    for (int page = 0; right && page < BYTES / PAGE_BYTES; page++) {
      right = reply.getInt(page * Float.BYTES) == seed + (long) page * PAGE_BYTES / Long.BYTES;
    }
    if (!right) {
      throw new IllegalStateException("a reply was wrong");
    }
  }
}
