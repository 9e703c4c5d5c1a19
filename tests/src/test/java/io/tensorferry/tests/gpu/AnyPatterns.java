package io.tensorferry.tests.gpu;

import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tests.channel.Patterns;

/** {@link Patterns} for tensors on any device. */
public final class AnyPatterns {
  /** Not the pool under test, whose counts this would disturb. */
  private static final TensorPool HOST = TensorPool.create();

  private AnyPatterns() {}

  public static Tensor fill(Tensor tensor, long seed) {
    try (TensorMessage source = Patterns.fill(hostTwin(tensor), seed)) {
      source.tensor("twin").copyTo(tensor).await();
    }
    return tensor;
  }

  /** Gives the message's tensors the seeds from {@code seed} on. */
  public static TensorMessage fill(TensorMessage message, long seed) {
    long next = seed;
    for (Tensor tensor : message.tensors().values()) {
      fill(tensor, next++);
    }
    return message;
  }

  public static void check(Tensor tensor, long seed) {
    try (TensorMessage copy = hostTwin(tensor)) {
      tensor.copyTo(copy.tensor("twin")).await();
      Patterns.check(copy, seed);
    }
  }

  public static void check(TensorMessage message, long seed) {
    long next = seed;
    for (Tensor tensor : message.tensors().values()) {
      check(tensor, next++);
    }
  }

  private static TensorMessage hostTwin(Tensor tensor) {
    return TensorMessage.of("twin", HOST.allocate(tensor.spec()));
  }
}
