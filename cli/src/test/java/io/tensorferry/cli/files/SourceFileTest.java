package io.tensorferry.cli.files;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SourceFileTest {
  @TempDir Path directory;

  @Test
  void boundedMessagesAddUpToTheFileAndKeepSmallTensorsWhole() throws IOException {
    Path path = directory.resolve("m");
    try (TensorPool pool = TensorPool.create()) {
      TensorMessage.Builder model = TensorMessage.builder().metadata("long", "h".repeat(5 << 20));
      model.add("big", pool.copyOf(new Random(1).ints(2_500_000).toArray()));
      model.add("n".repeat(2000), pool.copyOf(new int[0]));
      for (int i = 0; i < 2500; i++) {
        model.add("small" + i, pool.copyOf(new int[2 * (i % 3)], 2, i % 3));
      }
      try (TensorMessage message = model.build()) {
        Safetensors.write(path, message);
      }
      ByteBuffer joined = ByteBuffer.allocate((int) Files.size(path));
      Map<String, TensorSpec> seen = new HashMap<>();
      List<Integer> counts = new ArrayList<>();
      try (SourceFile file = SourceFile.open(CheckedFile.of(path, "m"))) {
        while (file.hasNext()) {
          try (TensorMessage message = file.next(pool)) {
            assertThat(message.metadata()).containsEntry("offset", "" + joined.position());
            assertThat(message.byteSize()).isLessThanOrEqualTo(2 << 20);
            counts.add(message.tensors().size());
            message
                .tensors()
                .forEach(
                    (name, tensor) -> {
                      seen.put(name, tensor.spec());
                      joined.put(tensor.bytes());
                    });
          }
        }
      }
      assertThat(Arrays.equals(joined.array(), Files.readAllBytes(path))).isTrue();
      assertThat(counts).containsExactly(1, 1, 1, 1, 1, 1, 1, 1, 1, 1024, 1024, 452);
      assertThat(seen).containsEntry("small2498", TensorSpec.of(DType.I32, 2, 2));
      assertThat(pool.bytesInUse()).isZero();
    }
  }

  @Test
  void aFileThatChangesWhileItIsSentFails() throws IOException {
    Path path = Files.write(directory.resolve("m"), Models.of("one"));
    Files.setLastModifiedTime(path, FileTime.fromMillis(0));
    try (TensorPool pool = TensorPool.create();
        SourceFile file = SourceFile.open(CheckedFile.of(path, "m"))) {
      file.checkUnchanged();
      Files.write(path, Models.of("two"));
      assertThatThrownBy(file::checkUnchanged).hasMessageContaining("changed");
      Files.write(path, new byte[1]);
      assertThatThrownBy(() -> file.next(pool)).hasMessageContaining("changed");
      assertThat(pool.bytesInUse()).isZero();
    }
  }
}
