package io.tensorferry.cli;

import static java.util.Objects.requireNonNull;

import io.tensorferry.tensors.Safetensors;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.FileStore;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The directory that files are received into. It never follows a link in it. Safe on any thread.
 */
final class Inbox {
  /** One file on its way in. Closing it before the commit leaves nothing behind. */
  interface Arrival extends AutoCloseable {
    /** Takes the file's next bytes. No buffer is empty. */
    void append(ByteBuffer[] buffers) throws IOException;

    /** Returns once the file is on disk under its name: true if it was there already. */
    boolean commit() throws IOException;

    @Override
    void close() throws IOException;
  }

  private final Path directory;
  private final boolean overwrite;

  private Inbox(Path directory, boolean overwrite) {
    this.directory = directory;
    this.overwrite = overwrite;
  }

  /** Creates the directory if need be, and clears away what a killed receiver left in it. */
  static Inbox open(Path directory, boolean overwrite) {
    try {
      Files.createDirectories(directory);
      Path real = directory.toRealPath();
      PartialFile.sweep(real);
      PartialFile.create(real).close();
      return new Inbox(real, overwrite);
    } catch (IOException e) {
      throw new Failure("cannot store files in " + directory + ": " + Failure.reason(e), e);
    }
  }

  Arrival begin(String name, long size) throws IOException {
    Path target = resolve(name);
    BasicFileAttributes existing = attributesOf(target);
    if (existing != null && !overwrite) {
      return ExistingFile.open(target, size);
    }
    if (existing != null && existing.isDirectory()) {
      throw new IOException("a directory of that name is in the way");
    }
    FileStore disk = diskOrNull();
    // A file system that does not know its size reports zeros.
    if (disk != null && disk.getTotalSpace() > 0 && disk.getUnallocatedSpace() < size) {
      throw new IOException(
          "no space left on the disk: it needs "
              + Terminal.size(size)
              + " and "
              + Terminal.size(disk.getUnallocatedSpace())
              + " is free");
    }
    return new NewFile(PartialFile.create(directory), target);
  }

  static void syncDirectoryOf(Path file) throws IOException {
    try (FileChannel parent = FileChannel.open(requireNonNull(file.getParent()))) {
      parent.force(true);
    }
  }

  private Path resolve(String name) throws IOException {
    if (Set.of("", ".", "..").contains(name)
        || name.contains("/")
        || name.contains("\0")
        || PartialFile.isPartial(name)) {
      throw new IOException("that is not a plain file name");
    }
    try {
      return directory.resolve(name);
    } catch (InvalidPathException e) {
      throw new IOException("the receiver's locale cannot spell that name: set LC_ALL=C.UTF-8", e);
    }
  }

  private @Nullable FileStore diskOrNull() {
    try {
      return Files.getFileStore(directory);
    } catch (IOException noMountPoint) {
      // As in a chroot. A full disk then shows when a write fails.
      return null;
    }
  }

  private static @Nullable BasicFileAttributes attributesOf(Path file) throws IOException {
    try {
      return Files.readAttributes(file, BasicFileAttributes.class, LinkOption.NOFOLLOW_LINKS);
    } catch (NoSuchFileException e) {
      return null;
    }
  }

  private final class NewFile implements Arrival {
    private final PartialFile partial;
    private final Path target;

    NewFile(PartialFile partial, Path target) {
      this.partial = partial;
      this.target = target;
    }

    @Override
    public void append(ByteBuffer[] buffers) throws IOException {
      while (buffers.length > 0 && buffers[buffers.length - 1].hasRemaining()) {
        partial.channel().write(buffers);
      }
    }

    @Override
    public boolean commit() throws IOException {
      var unused = Safetensors.readHeader(partial.channel());
      partial.channel().force(true);
      if (overwrite) {
        partial.replace(target);
      } else if (!partial.publish(target)) {
        // Another sender got there first.
        try (ExistingFile existing = ExistingFile.open(target, partial.channel().size())) {
          existing.compareWith(partial.channel());
          return existing.commit();
        }
      }
      syncDirectoryOf(target);
      return false;
    }

    @Override
    public void close() throws IOException {
      partial.close();
    }
  }
}
