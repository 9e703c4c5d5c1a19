package io.tensorferry.cli.files;

import static org.assertj.core.api.Assertions.assertThatNoException;

import java.io.IOException;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A ZIP file system is like that of Windows: no permissions, and no channel to a directory. */
class WithoutPosixTest {
  @Test
  void storingAFileNeedsNeither(@TempDir Path directory) throws IOException {
    try (FileSystem zip =
        FileSystems.newFileSystem(directory.resolve("z"), Map.of("create", true))) {
      Path out = Files.createDirectory(zip.getPath("/out"));
      Path target = Files.writeString(out.resolve("model"), "old");
      Path replacement = Files.writeString(out.resolve("part"), "new");
      assertThatNoException().isThrownBy(() -> Permissions.settle(replacement, 0600, target));
      assertThatNoException().isThrownBy(() -> Disk.syncFolder(out));
    }
  }
}
