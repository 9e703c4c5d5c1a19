package io.tensorferry.tensors.internal.format;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFileAttributeView;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Set;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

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
    PosixFileAttributes replaced = attributesOf(file);
    try {
      try (FileChannel channel = create(temporary, replaced != null)) {
        writer.write(channel);
        if (replaced != null) {
          copyAccess(replaced, temporary);
        }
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

  private static @Nullable PosixFileAttributes attributesOf(Path file) throws IOException {
    var view = Files.getFileAttributeView(file, PosixFileAttributeView.class);
    return view != null && Files.exists(file) ? view.readAttributes() : null;
  }

  /** A replacement starts private, since whoever opens it now could read it for good. */
  private static FileChannel create(Path file, boolean ownerOnly) throws IOException {
    var options = Set.of(StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE);
    return ownerOnly
        ? FileChannel.open(
            file,
            options,
            PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------")))
        : FileChannel.open(file, options);
  }

  private static void copyAccess(PosixFileAttributes from, Path to) throws IOException {
    var view =
        Files.getFileAttributeView(to, PosixFileAttributeView.class, LinkOption.NOFOLLOW_LINKS);
    String mode = PosixFilePermissions.toString(from.permissions());
    try {
      view.setGroup(from.group());
    } catch (FileSystemException notOurGroup) {
      // Our own group gets what it had before, which is what everybody has.
      mode = mode.substring(0, 3) + mode.substring(6).repeat(2);
    }
    view.setPermissions(PosixFilePermissions.fromString(mode));
    try {
      view.setOwner(from.owner());
    } catch (FileSystemException notRoot) {
      // Only root may give a file away.
    }
  }
}
