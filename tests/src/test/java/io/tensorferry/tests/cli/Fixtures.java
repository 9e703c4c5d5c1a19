package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.EnumSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Random;
import java.util.stream.Stream;

/** Safetensors files for the command's tests. */
final class Fixtures {
  private Fixtures() {}

  /** Every dtype, a scalar, an empty tensor, many small ones and one of 9 MiB. */
  static Path model(Path file) throws IOException {
    Random random = new Random(1);
    try (TensorPool pool = TensorPool.create()) {
      Map<String, TensorSpec> specs = new LinkedHashMap<>();
      specs.put("большой😀", TensorSpec.of(DType.F32, 9, 1 << 18));
      specs.put("scalar", TensorSpec.of(DType.F64));
      specs.put("empty", TensorSpec.of(DType.F16, 0, 3));
      for (DType dtype : EnumSet.complementOf(EnumSet.of(DType.C128))) {
        for (int i = 0; i < 100; i++) {
          specs.put(dtype + "." + i, TensorSpec.of(dtype, i, 4));
        }
      }
      TensorMessage.Builder model = TensorMessage.builder().metadata("clé", "值");
      specs.forEach(
          (name, spec) -> {
            byte[] values = new byte[(int) spec.byteSize()];
            random.nextBytes(values);
            Tensor tensor = pool.allocate(spec);
            tensor.bytes().put(values);
            model.add(name, tensor);
          });
      try (TensorMessage message = model.build()) {
        Safetensors.write(file, message);
      }
    }
    return file;
  }

  /** 3 GiB of zeros that take no disk space, and long enough to send to be interrupted. */
  static Path huge(Path file) throws IOException {
    long size = 3L << 30;
    String header =
        "{\"t\":{\"dtype\":\"U8\",\"shape\":[%1$d],\"data_offsets\":[0,%1$d]}}".formatted(size);
    try (RandomAccessFile sparse = new RandomAccessFile(file.toFile(), "rw")) {
      sparse.writeLong(Long.reverseBytes(header.length()));
      sparse.writeBytes(header);
      sparse.setLength(sparse.length() + size);
    }
    return file;
  }

  /** Waits until a partial file somewhere under the directory has data in it. */
  static void awaitTransfer(Path directory, Command sender) throws Exception {
    Command.await(
        "a partial file",
        () -> {
          assertThat(sender.process.isAlive())
              .as("the sender runs, after: %s", sender.errors())
              .isTrue();
          try (Stream<Path> files = Files.walk(directory)) {
            return files.anyMatch(
                file -> file.toString().endsWith(".part") && file.toFile().length() > 1 << 20);
          } catch (UncheckedIOException vanished) {
            return false;
          }
        });
  }
}
