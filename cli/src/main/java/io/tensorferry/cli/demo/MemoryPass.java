package io.tensorferry.cli.demo;

import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.cli.files.CheckedFile;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorFile;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Supplier;
import java.util.zip.CRC32C;

/**
 * Times a model's way from this process's memory to the second one's: from giving its tensors away
 * until that process answers that it has them. Loading and checking them is not timed.
 */
final class MemoryPass {
  private static final long MAX_BYTES = 256 << 20;
  private static final int MAX_TENSORS = 4096;
  private static final int WARM_UP_BYTES = 256 << 10;
  private static final int WARM_UP_PASSES = 100;
  private static final int PASSES = 9;
  private static final long PATIENCE_NS = 250_000_000;
  private static final String CHECKSUM = "checksum";

  private final TensorPool pool;
  private final AsyncChannel channel;

  private MemoryPass(TensorPool pool, AsyncChannel channel) {
    this.pool = pool;
    this.channel = channel;
  }

  /** The second process's handler. It reads a message only when asked for its checksum. */
  static Behavior<Channel.Event> receiver() {
    return Behaviors.receiveMessage(
        event -> {
          if (event instanceof Channel.Received received) {
            TensorMessage.Builder answer = TensorMessage.builder();
            try (TensorMessage message = received.message()) {
              if (message.metadata().containsKey(CHECKSUM)) {
                answer.metadata(CHECKSUM, checksum(message));
              }
            }
            received.channel().tell(Channel.send(answer.build()));
          }
          return Behaviors.same();
        });
  }

  /** Prints the time, unless the files have no tensors. Of a large model it takes a part. */
  static void show(
      CommandRuntime runtime, Endpoint peer, ChannelSettings settings, List<CheckedFile> files)
      throws IOException {
    TensorPool pool = runtime.ferry().pool();
    try (TensorMessage model = load(files, pool)) {
      if (model.byteSize() == 0) {
        return;
      }
      AsyncChannel channel = AsyncChannel.connect(runtime.system(), peer, settings).join();
      new MemoryPass(pool, channel)
          .measure(model, files.stream().mapToInt(CheckedFile::tensorCount).sum());
      channel.close().toCompletableFuture().join();
    }
  }

  private void measure(TensorMessage model, int allTensors) {
    var unused =
        time(
            WARM_UP_PASSES,
            () -> TensorMessage.of("warm-up", pool.allocate(DType.U8, WARM_UP_BYTES)));
    // This first pass also maps the memory that the later ones reuse.
    String expected = checksum(model);
    if (!expected.equals(pass(copyOf(model).metadata(CHECKSUM, "").build()).get(CHECKSUM))) {
      throw new Failure("the tensors in the second process's memory differ from those sent");
    }
    long handedOverBefore = bytesHandedOver();
    List<Long> timesNs = time(PASSES, () -> copyOf(model).build());
    long handedOver = (bytesHandedOver() - handedOverBefore) / timesNs.size();
    int tensors = model.tensors().size();
    Terminal.result(
        String.format(
            Locale.ROOT,
            "Passed %s (%s) in %.2f ms from memory to memory: %s",
            tensors < allTensors ? tensors + " of its tensors" : "its tensors",
            Terminal.size(model.byteSize()),
            timesNs.get(timesNs.size() / 2) / 1e6,
            how(handedOver, model.byteSize())));
    Terminal.result(
        "  the median of "
            + timesNs.size()
            + " after a warm-up, from the send until the second process answers that it has them");
  }

  private static String how(long handedOver, long bytes) {
    if (handedOver == 0) {
      return "copied";
    }
    return handedOver == bytes
        ? "handed over, with no copy"
        : "handed over, but for " + Terminal.size(bytes - handedOver) + " copied";
  }

  /** Returns the sorted times. A slow host makes fewer passes, so that the demo stays short. */
  private List<Long> time(int passes, Supplier<TensorMessage> next) {
    List<Long> timesNs = new ArrayList<>();
    long firstNs = System.nanoTime();
    do {
      TensorMessage message = next.get();
      long startNs = System.nanoTime();
      var unused = pass(message);
      timesNs.add(System.nanoTime() - startNs);
    } while (timesNs.size() < passes && System.nanoTime() - firstNs < PATIENCE_NS);
    return timesNs.stream().sorted().toList();
  }

  /** Returns the answer's metadata. */
  private Map<String, String> pass(TensorMessage message) {
    channel.send(message).result().toCompletableFuture().join();
    try (TensorMessage answer =
        channel.receive().join().orElseThrow(() -> new Failure("the second process has left"))) {
      return answer.metadata();
    }
  }

  private long bytesHandedOver() {
    return channel.inspect().toCompletableFuture().join().bytesHandedOver();
  }

  /** Only a tensor with no other handle can change owner. */
  private TensorMessage.Builder copyOf(TensorMessage model) {
    TensorMessage.Builder copy = TensorMessage.builder();
    model
        .tensors()
        .forEach(
            (name, tensor) -> {
              Tensor target = pool.allocateUninitialized(tensor.spec());
              tensor.copyTo(target).await();
              copy.add(name, target);
            });
    return copy;
  }

  private static TensorMessage load(List<CheckedFile> files, TensorPool pool) throws IOException {
    TensorMessage.Builder model = TensorMessage.builder();
    long bytes = 0;
    int count = 0;
    for (CheckedFile checked : files.stream().filter(each -> each.tensorCount() > 0).toList()) {
      try (TensorFile file = TensorFile.open(checked.path())) {
        for (Map.Entry<String, TensorSpec> tensor : file.tensors().entrySet()) {
          if (count < MAX_TENSORS && bytes + tensor.getValue().byteSize() <= MAX_BYTES) {
            // Numbered, since two files may use one name.
            model.add("tensor." + count++, file.read(tensor.getKey(), pool));
            bytes += tensor.getValue().byteSize();
          }
        }
      }
    }
    return model.build();
  }

  private static String checksum(TensorMessage message) {
    CRC32C crc = new CRC32C();
    message.tensors().values().forEach(tensor -> crc.update(tensor.bytes()));
    return Long.toHexString(crc.getValue());
  }
}
