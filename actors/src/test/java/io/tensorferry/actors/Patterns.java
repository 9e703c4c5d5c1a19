package io.tensorferry.actors;

import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;
import java.util.SplittableRandom;

/** Messages whose bytes follow from a seed, so that the receiver can check them. */
final class Patterns {
  private Patterns() {}

  static TensorMessage message(TensorPool pool, long seed, int... sizes) {
    TensorMessage.Builder message = TensorMessage.builder().metadata("seed", Long.toString(seed));
    for (int i = 0; i < sizes.length; i++) {
      message.add("t" + i, pool.copyOf(bytes(seed + i, sizes[i])));
    }
    return message.build();
  }

  /** Checks every byte, and returns the seed. */
  static long check(TensorMessage message) {
    long seed = Long.parseLong(message.metadata().get("seed"));
    for (int i = 0; i < message.tensors().size(); i++) {
      Tensor tensor = message.tensor("t" + i);
      int wrong = tensor.bytes().mismatch(ByteBuffer.wrap(bytes(seed + i, (int) tensor.byteSize())));
      SimWorld.check(wrong < 0, "byte %d of t%d in message %d is wrong", wrong, i, seed);
    }
    return seed;
  }

  private static byte[] bytes(long seed, int size) {
    byte[] bytes = new byte[size];
    new SplittableRandom(seed).nextBytes(bytes);
    return bytes;
  }
}
