package io.tensorferry.examples.files;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.tensors.NumPy;
import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorFile;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The code of docs/tasks/files.md. */
class ConversionTest {
  @Test
  void aModelsFolderBecomesAnNpzFile(@TempDir Path directory) throws IOException {
    Path path = directory.resolve("model");
    Path archive = directory.resolve("model.npz");
    float[] values = {1, 2, 3, 4};
    List<String> lines = new ArrayList<>();
    try (TensorPool pool = TensorPool.create();
        TensorMessage written = TensorMessage.of("weight", pool.copyOf(values, 2, 2))) {
      Safetensors.writeSharded(path, written, 1 << 20);

      try (TensorFile file = TensorFile.open(path);
          TensorMessage model = file.read(pool)) {
        file.tensors().forEach((name, spec) -> lines.add(name + ": " + spec));
        NumPy.writeNpz(archive, model);
      }

      assertThat(lines).containsExactly("weight: F32[2, 2]");
      try (TensorFile file = TensorFile.open(archive);
          Tensor weight = file.read("weight", pool)) {
        assertThat(weight.floats()).isEqualTo(FloatBuffer.wrap(values));
      }
    }
  }
}
