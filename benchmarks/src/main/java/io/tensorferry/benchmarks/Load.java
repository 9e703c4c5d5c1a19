package io.tensorferry.benchmarks;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.ReceiveMode;
import java.util.Map;
import java.util.Scanner;

/**
 * What a client sends on one channel. The server answers each message with a small one.
 *
 * @param tensors how many equal tensors share the message's bytes
 * @param blocks how many scattered blocks each tensor has at both ends, or 1 if it is contiguous
 * @param window the most messages without an answer
 */
record Load(int bytes, int tensors, int blocks, int window, Storage storage) {
  static final int KIB = 1 << 10;
  static final int MIB = 1 << 20;
  static final int GIB = 1 << 30;
  static final Load SMALL = of(64, 1, Storage.REUSED);

  enum Storage {
    /** Both ends use {@code window} buffers in turn, as in {@code bench}. */
    REUSED,
    /** The sender reuses its tensors, and the receiver's come from the pool. */
    RECEIVED_INTO_POOL,
    /** Both ends take each message's tensors from the pool. */
    POOL
  }

  static Load of(int bytes, int window, Storage storage) {
    return new Load(bytes, 1, 1, window, storage);
  }

  static Load fromMetadata(Map<String, String> hello) {
    Scanner fields = new Scanner(requireNonNull(hello.get("load")));
    return new Load(
        fields.nextInt(),
        fields.nextInt(),
        fields.nextInt(),
        fields.nextInt(),
        Storage.valueOf(fields.next()));
  }

  Map<String, String> toMetadata() {
    return Map.of("load", bytes + " " + tensors + " " + blocks + " " + window + " " + storage);
  }

  Load inTensors(int count) {
    return new Load(bytes, count, blocks, window, storage);
  }

  Load inBlocks(int count) {
    return new Load(bytes, tensors, count, window, storage);
  }

  Load answers() {
    return of(SMALL.bytes, window, storage);
  }

  ReceiveMode receiveMode() {
    return storage == Storage.REUSED ? ReceiveMode.POSTED : ReceiveMode.POOL;
  }
}
