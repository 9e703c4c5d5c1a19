package io.tensorferry.actors;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;
import java.util.SplittableRandom;
import java.util.function.IntFunction;

/** Messages whose bytes follow from a seed, so that the receiver can check them. */
final class Patterns {
  private static final byte[] NOISE = new byte[1_000_003];

  static {
    new SplittableRandom(0).nextBytes(NOISE);
  }

  private Patterns() {}

  static TensorMessage message(TensorPool pool, long seed, int... sizes) {
    return message(tensor -> pool, seed, sizes);
  }

  static TensorMessage message(IntFunction<TensorPool> pools, long seed, int... sizes) {
    TensorMessage.Builder message = TensorMessage.builder().metadata("seed", Long.toString(seed));
    for (int i = 0; i < sizes.length; i++) {
      Tensor tensor = pools.apply(i).allocateUninitialized(DType.U8, sizes[i]);
      SimGpu.peek(tensor).put(bytes(seed + i, sizes[i]));
      message.add("t" + i, tensor);
    }
    return message.build();
  }

  /** Checks every byte, and returns the seed. */
  static long check(TensorMessage message) {
    long seed = Long.parseLong(message.metadata().get("seed"));
    int count = message.tensors().size();
    for (int i = 0; i < count; i++) {
      Tensor tensor = message.tensor("t" + i);
      int wrong =
          SimGpu.peek(tensor).mismatch(ByteBuffer.wrap(bytes(seed + i, (int) tensor.byteSize())));
      SimWorld.check(wrong < 0, "byte %d of t%d in message %d is wrong", wrong, i, seed);
    }
    return seed;
  }

  private static byte[] bytes(long seed, int size) {
    byte[] bytes = new byte[size];
    // An odd period, so that a chunk at the wrong offset does not match.
    int from = new SplittableRandom(seed).nextInt(NOISE.length);
    for (int done = 0; done < size; from = 0) {
      int run = Math.min(size - done, NOISE.length - from);
      System.arraycopy(NOISE, from, bytes, done, run);
      done += run;
    }
    return bytes;
  }
}
