package io.tensorferry.cli.bench;

import akka.actor.typed.Props;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.Tensorferry;
import java.util.Locale;
import java.util.Map;

/** One line of the benchmark. The client sends it to the server as hello metadata. */
record BenchCell(Kind test, int bytes, Work work, Dispatcher dispatcher) {
  /** The hello key by which an end whose buffers are on a GPU names it. */
  static final String DEVICE = "bench.device";

  /** The hello key of the work. A server repeats it, unless it knows only {@code posted}. */
  static final String WORK = "bench.work";

  static final int MIN_BYTES = 16;
  static final int MAX_BYTES = 256 << 20;

  private static final int SMALL_BYTES = 4096;
  private static final int LARGE_BYTES = 16 << 20;

  enum Kind {
    PINGPONG,
    STREAM
  }

  /** What the two ends do for each message. */
  enum Work {
    POSTED,
    GIVEN,
    FRESH;

    ReceiveMode receiveMode() {
      return this == POSTED ? ReceiveMode.POSTED : ReceiveMode.POOL;
    }

    String label() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  /** Where the two user actors run. */
  enum Dispatcher {
    LOOP,
    DEFAULT
  }

  BenchCell {
    if (bytes < MIN_BYTES || bytes > MAX_BYTES) {
      throw new IllegalArgumentException(
          "sizes must be from " + MIN_BYTES + " to " + MAX_BYTES + " bytes");
    }
  }

  /** Throws {@link IllegalArgumentException} if the peer is not a benchmark's client. */
  static BenchCell fromMetadata(Map<String, String> hello) {
    return new BenchCell(
        Kind.valueOf(hello.getOrDefault("bench.test", "")),
        Integer.parseInt(hello.getOrDefault("bench.bytes", "")),
        Work.valueOf(hello.getOrDefault(WORK, Work.POSTED.name())),
        Dispatcher.valueOf(hello.getOrDefault("bench.dispatcher", "")));
  }

  Map<String, String> toMetadata() {
    return Map.of(
        "bench.test",
        test.name(),
        "bench.bytes",
        Integer.toString(bytes),
        WORK,
        work.name(),
        "bench.dispatcher",
        dispatcher.name());
  }

  boolean streams() {
    return test == Kind.STREAM;
  }

  /** The unacknowledged messages. A power of two. */
  int window() {
    if (!streams()) {
      return 1;
    }
    return bytes <= SMALL_BYTES ? 64 : bytes <= LARGE_BYTES || work == Work.POSTED ? 16 : 4;
  }

  /** The messages that one reply answers. A power of two. */
  int messagesPerReply() {
    return Math.max(1, window() / 4);
  }

  int replyBytes() {
    return streams() ? Long.BYTES : bytes;
  }

  Props props(Tensorferry ferry) {
    return dispatcher == Dispatcher.LOOP ? ferry.loopProps() : Props.empty();
  }
}
