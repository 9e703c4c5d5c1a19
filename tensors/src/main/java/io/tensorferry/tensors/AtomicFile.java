package io.tensorferry.tensors;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFileAttributeView;
import java.util.UUID;

/** Writes a file under a temporary name, and renames it once it is on disk. */
final class AtomicFile {
  interface Writer {
    /** Leaves the channel open. */
    void write(FileChannel channel) throws IOException;
  }

  private AtomicFile() {}

  static void replace(Path file, Writer writer) throws IOException {
    if (Files.exists(file) && !Files.isRegularFile(file)) {
      throw FileErrors.at(file, "not a regular file");
    }
    Path temporary =
        file.toAbsolutePath().resolveSibling(".tensors-" + UUID.randomUUID() + ".part");
    try {
      try (FileChannel channel =
          FileChannel.open(temporary, StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE)) {
        keepPermissions(file, temporary);
        writer.write(channel);
        channel.force(true);
      }
      Files.move(temporary, file, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(temporary);
    }
    try (FileChannel directory = FileChannel.open(requireNonNull(temporary.getParent()))) {
      directory.force(true);
    } catch (IOException unsupported) {
      // Not every system can sync a directory, and the file is in place.
    }
  }

  private static void keepPermissions(Path replaced, Path temporary) throws IOException {
    var view = Files.getFileAttributeView(temporary, PosixFileAttributeView.class);
    if (view != null && Files.exists(replaced)) {
      view.setPermissions(Files.getPosixFilePermissions(replaced));
    }
  }
}
