package io.tensorferry.tests.hsa;

import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorPool;
import java.util.SplittableRandom;

/** Tensors' contents, wherever they lie. */
final class Bytes {
  private Bytes() {}

  static byte[] noise(long seed, int count) {
    byte[] bytes = new byte[count];
    new SplittableRandom(seed).nextBytes(bytes);
    return bytes;
  }

  static Tensor noise(TensorPool pool, long seed, int count) {
    return pool.copyOf(noise(seed, count), count);
  }

  static byte[] of(Tensor tensor) {
    try (TensorPool pool = TensorPool.create();
        Tensor copy = pool.allocate(tensor.spec())) {
      tensor.copyTo(copy).await();
      byte[] bytes = new byte[Math.toIntExact(copy.byteSize())];
      copy.bytes().get(bytes);
      return bytes;
    }
  }
}
