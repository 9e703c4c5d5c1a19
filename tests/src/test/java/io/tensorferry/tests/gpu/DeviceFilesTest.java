package io.tensorferry.tests.gpu;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.tensors.NumPy;
import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorFile;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Random;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

@Tag("cuda")
@ExtendWith(CudaDriver.class)
class DeviceFilesTest {
  @Test
  void filesAreReadToAGpuAndWrittenFromIt(@TempDir Path directory) throws IOException {
    TensorDevice gpu = TensorDevice.named("cuda:0");
    Path archive = directory.resolve("archive");
    Path model = directory.resolve("model");
    Path copy = directory.resolve("copy");
    try (TensorPool pool = TensorPool.create()) {
      try (TensorMessage onHost =
          TensorMessage.builder()
              .add("a", pool.copyOf(new Random(1).ints(5000).toArray()))
              .add("empty", pool.copyOf(new int[0]))
              .build()) {
        NumPy.writeNpz(archive, onHost);
        Safetensors.write(model, onHost);
      }
      try (TensorFile file = TensorFile.open(archive);
          TensorMessage onGpu = file.read(pool.on(gpu))) {
        assertThat(onGpu.tensor("a").device()).isEqualTo(gpu);
        NumPy.writeNpz(copy, onGpu);
        assertThat(copy).hasSameBinaryContentAs(archive);
        Safetensors.write(copy, onGpu);
        assertThat(copy).hasSameBinaryContentAs(model);
      }
      assertThat(pool.bytesInUse()).isZero();
      assertThat(pool.on(gpu).bytesInUse()).isZero();
    }
  }
}
