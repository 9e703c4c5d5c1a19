package io.tensorferry.examples.weights;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;

/** One linear layer, in which every weight and bias differs from version to version. */
final class Model {
  static final int WIDTH = 1024;

  private Model() {}

  /** Writes a checkpoint, as a training framework would, and reads it back. */
  static TensorMessage train(int version, TensorPool pool) throws IOException {
    Path checkpoint = Files.createTempFile("weights", ".safetensors");
    try (TensorMessage model =
        TensorMessage.builder()
            .add("weight", fill(pool.allocateUninitialized(DType.F32, WIDTH, WIDTH), version))
            .add("bias", fill(pool.allocateUninitialized(DType.F32, WIDTH), version))
            .metadata("version", Integer.toString(version))
            .build()) {
      Safetensors.write(checkpoint, model);
      return Safetensors.read(checkpoint, pool);
    } finally {
      Files.delete(checkpoint);
    }
  }

  static int version(TensorMessage message) {
    return Integer.parseInt(message.metadata().getOrDefault("version", "0"));
  }

  /** The layer's output for an input of ones, which depends on every parameter. */
  static float[] predict(TensorMessage model) {
    FloatBuffer weights = model.tensor("weight").floats();
    float[] output = model.tensor("bias").toFloatArray();
    for (int i = 0; i < WIDTH * WIDTH; i++) {
      output[i / WIDTH] += weights.get(i);
    }
    return output;
  }

  private static Tensor fill(Tensor tensor, int version) {
    FloatBuffer values = tensor.floats();
    while (values.hasRemaining()) {
      values.put(version * (1 + values.position() % 11));
    }
    return tensor;
  }
}
