package io.tensorferry.cli.bench;

import akka.actor.typed.Props;
import io.tensorferry.actors.Tensorferry;
import java.util.Map;

/** One line of the benchmark. The client sends it to the server as hello metadata. */
record BenchCell(Kind test, int bytes, Dispatcher dispatcher) {
  /** The hello key by which an end whose buffers are on a GPU names it. */
  static final String DEVICE = "bench.device";

  static final int MIN_BYTES = 16;
  static final int MAX_BYTES = 256 << 20;

  private static final int SMALL_BYTES = 4096;

  enum Kind {
    PINGPONG,
    STREAM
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
        Dispatcher.valueOf(hello.getOrDefault("bench.dispatcher", "")));
  }

  Map<String, String> toMetadata() {
    return Map.of(
        "bench.test",
        test.name(),
        "bench.bytes",
        Integer.toString(bytes),
        "bench.dispatcher",
        dispatcher.name());
  }

  boolean streams() {
    return test == Kind.STREAM;
  }

  /** The unacknowledged messages, and the buffers for each direction. A power of two. */
  int window() {
    return !streams() ? 1 : bytes <= SMALL_BYTES ? 64 : 16;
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
