package io.tensorferry.cli.demo;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.SplittableRandom;

/** The model that {@code demo} moves when it is given none: about 40 MiB of seeded noise. */
final class DemoModel {
  private static final int WIDTH = 1024;
  private static final int VOCABULARY = 8192;
  private static final int LAYERS = 4;

  private DemoModel() {}

  static Path write(Path directory, TensorPool pool) {
    SplittableRandom random = new SplittableRandom(1);
    TensorMessage.Builder builder = TensorMessage.builder().metadata("format", "pt");
    builder.add(
        "embedding.weight", fill(pool.allocateUninitialized(DType.F32, VOCABULARY, WIDTH), random));
    for (int layer = 0; layer < LAYERS; layer++) {
      builder.add(
          "layers." + layer + ".weight",
          fill(pool.allocateUninitialized(DType.BF16, WIDTH, WIDTH), random));
      builder.add(
          "layers." + layer + ".bias", fill(pool.allocateUninitialized(DType.BF16, WIDTH), random));
    }
    Path file = directory.resolve("generated.safetensors");
    try (TensorMessage model = builder.build()) {
      Safetensors.write(file, model);
      return file;
    } catch (IOException e) {
      throw new Failure("cannot write " + file + " (" + Failure.reason(e) + "): set TMPDIR", e);
    }
  }

  private static Tensor fill(Tensor tensor, SplittableRandom random) {
    for (ByteBuffer bytes = tensor.bytes(); bytes.hasRemaining(); ) {
      bytes.putLong(random.nextLong());
    }
    return tensor;
  }
}
