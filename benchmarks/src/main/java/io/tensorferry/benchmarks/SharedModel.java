package io.tensorferry.benchmarks;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;

/** Our side of {@code benchmarks/model}, which describes the commands on standard input. */
final class SharedModel {
  private static final String STEP = "step";
  private static final String SEED = "seed";
  private static final String HOLD = "hold";
  private static final String READ = "read";
  private static final String DROP = "drop";

  private SharedModel() {}

  /** The writer takes TENSORS and READERS, and a reader takes the writer's address. */
  public static void main(String[] arguments) throws IOException, InterruptedException {
    try (BlockingTensorferry ferry = BlockingTensorferry.create()) {
      if (arguments.length == 1) {
        serve(ferry.connect(Endpoint.parse(arguments[0])));
      } else {
        List<BlockingChannel> readers = startReaders(ferry, Integer.parseInt(arguments[1]));
        obey(ferry.pool(), readers, Integer.parseInt(arguments[0]));
      }
    }
  }

  /** Each one exits when its channel ends. */
  private static List<BlockingChannel> startReaders(BlockingTensorferry ferry, int count)
      throws IOException, InterruptedException {
    BlockingListener listener = ferry.listen(Endpoint.parse("127.0.0.1:0"));
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(List.of("-cp", System.getProperty("java.class.path")));
    command.addAll(List.of(SharedModel.class.getName(), listener.endpoint().toString()));
    for (int i = 0; i < count; i++) {
      new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    }
    List<BlockingChannel> readers = new ArrayList<>();
    while (readers.size() < count) {
      readers.add(listener.accept());
    }
    return readers;
  }

  private static void obey(TensorPool pool, List<BlockingChannel> readers, int tensors)
      throws IOException, InterruptedException {
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    long seed = 0;
    for (String line = commands.readLine(); line != null; line = commands.readLine()) {
      if (line.equals(DROP)) {
        askAll(readers, () -> step(DROP).build());
        System.out.println("{}");
      } else {
        share(pool, readers, tensors, Long.parseLong(line) / tensors, seed++);
      }
    }
  }

  private static void share(
      TensorPool pool, List<BlockingChannel> readers, int tensors, long tensorBytes, long seed)
      throws IOException, InterruptedException {
    long startNs = System.nanoTime();
    TensorMessage.Builder builder = TensorMessage.builder();
    for (int i = 0; i < tensors; i++) {
      Tensor tensor = pool.allocateUninitialized(DType.I64, tensorBytes / Long.BYTES);
      FreshWords.write(tensor.longs(), seed + i);
      builder.add("layer." + i, tensor);
    }
    long writtenNs = System.nanoTime();
    try (TensorMessage model = builder.build().seal()) {
      askAll(readers, () -> shareOf(model));
      long sharedNs = System.nanoTime();
      askAll(readers, () -> step(READ).metadata(SEED, Long.toString(seed)).build());
      long readNs = System.nanoTime();
      System.out.printf(
          "{\"write_ns\":%s,\"share_ns\":%s,\"read_ns\":%s}%n",
          writtenNs - startNs, sharedNs - writtenNs, readNs - sharedNs);
    }
  }

  private static TensorMessage.Builder step(String name) {
    return TensorMessage.builder().metadata(STEP, name);
  }

  private static TensorMessage shareOf(TensorMessage model) {
    TensorMessage.Builder share = step(HOLD);
    model.tensors().forEach((name, tensor) -> share.add(name, tensor.share()));
    return share.build();
  }

  private static void askAll(List<BlockingChannel> readers, Supplier<TensorMessage> request)
      throws IOException, InterruptedException {
    for (BlockingChannel reader : readers) {
      var unused = reader.async().send(request.get());
    }
    for (BlockingChannel reader : readers) {
      reader.receive().orElseThrow(() -> new IOException("a reader has failed")).close();
    }
  }

  private static void serve(BlockingChannel writer) throws IOException, InterruptedException {
    TensorMessage model = TensorMessage.builder().build();
    for (Optional<TensorMessage> next = writer.receive();
        next.isPresent();
        next = writer.receive()) {
      TensorMessage request = next.get();
      if (READ.equals(request.metadata().get(STEP))) {
        check(model, Long.parseLong(requireNonNull(request.metadata().get(SEED))));
        request.close();
      } else {
        // A drop has no tensors.
        model.close();
        model = request.keep();
      }
      writer.send(TensorMessage.builder().build());
    }
    model.close();
  }

  private static void check(TensorMessage model, long firstSeed) {
    if (model.tensors().isEmpty()) {
      throw new IllegalStateException("the model has not arrived");
    }
    long seed = firstSeed;
    for (Tensor tensor : model.tensors().values()) {
      if (!FreshWords.areIn(tensor.longs(), seed++)) {
        throw new IllegalStateException("the model arrived with the wrong contents");
      }
    }
  }
}
