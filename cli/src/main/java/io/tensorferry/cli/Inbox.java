package io.tensorferry.cli;

import static java.util.Objects.requireNonNull;

import io.tensorferry.tensors.TensorFile;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.FileStore;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.HashSet;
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

  /** Guarded by itself. */
  private final Set<Path> swept = new HashSet<>();

  private Inbox(Path directory, boolean overwrite) {
    this.directory = directory;
    this.overwrite = overwrite;
  }

  /** Creates the directory if need be, and clears away what a killed receiver left in it. */
  static Inbox open(Path directory, boolean overwrite) {
    try {
      Files.createDirectories(directory);
      Inbox inbox = new Inbox(directory.toRealPath(), overwrite);
      inbox.sweep(inbox.directory);
      PartialFile.create(inbox.directory).close();
      return inbox;
    } catch (IOException e) {
      throw new Failure("cannot store files in " + directory + ": " + Failure.reason(e), e);
    }
  }

  /** The regular file of that name and size, which may be the one on offer. */
  @Nullable ExistingFile candidate(String name, FileKind kind, long size) throws IOException {
    Destination target = Destination.of(directory, name, kind);
    BasicFileAttributes existing = target.attributes();
    return existing != null && existing.isRegularFile() && existing.size() == size
        ? ExistingFile.open(target.path(), size)
        : null;
  }

  /** Fails unless a file that is known to differ may be replaced. */
  void checkOverwrites() throws IOException {
    if (!overwrite) {
      throw ExistingFile.differs();
    }
  }

  Arrival begin(String name, FileKind kind, long size) throws IOException {
    Destination target = Destination.of(directory, name, kind);
    BasicFileAttributes existing = target.attributes();
    if (existing != null && !overwrite) {
      return ExistingFile.open(target.path(), size);
    }
    if (existing != null && existing.isDirectory()) {
      throw new IOException("a directory of that name is in the way");
    }
    // On the target's file system, and yet no directory is made for a file that then fails.
    Path nearest = target.nearestDirectory();
    for (Path on = nearest; on != null && on.startsWith(directory); on = on.getParent()) {
      sweep(on);
    }
    checkSpace(nearest, size);
    return new NewFile(PartialFile.create(nearest), target, kind);
  }

  /** Does nothing on Windows, which cannot open a directory. */
  static void syncDirectoryOf(Path file) throws IOException {
    if (!PartialFile.isOnPosix(file)) {
      return;
    }
    try (FileChannel parent = FileChannel.open(requireNonNull(file.getParent()))) {
      parent.force(true);
    }
  }

  /** Only once, and so before this process has a partial file there. */
  private void sweep(Path folder) throws IOException {
    synchronized (swept) {
      if (swept.add(folder)) {
        PartialFile.sweep(folder);
      }
    }
  }

  private static void checkSpace(Path folder, long size) throws IOException {
    FileStore disk;
    try {
      disk = Files.getFileStore(folder);
    } catch (IOException noMountPoint) {
      // As in a chroot. A full disk then shows when a write fails.
      return;
    }
    // A file system that does not know its size reports zeros.
    if (disk.getTotalSpace() > 0 && disk.getUnallocatedSpace() < size) {
      throw new IOException(
          "no space left on the disk: it needs "
              + Terminal.size(size)
              + " and "
              + Terminal.size(disk.getUnallocatedSpace())
              + " is free");
    }
  }

  private final class NewFile implements Arrival {
    private final PartialFile partial;
    private final Destination target;
    private final FileKind kind;

    NewFile(PartialFile partial, Destination target, FileKind kind) {
      this.partial = partial;
      this.target = target;
      this.kind = kind;
    }

    @Override
    public void append(ByteBuffer[] buffers) throws IOException {
      while (buffers.length > 0 && buffers[buffers.length - 1].hasRemaining()) {
        partial.channel().write(buffers);
      }
    }

    @Override
    @SuppressWarnings("try")
    public boolean commit() throws IOException {
      if (kind.format == null) {
        return publish();
      }
      // Open until the end, since closing any descriptor of the partial file drops its lock.
      try (TensorFile unused = TensorFile.open(partial.path(), kind.format)) {
        return publish();
      }
    }

    @Override
    public void close() throws IOException {
      partial.close();
    }

    private boolean publish() throws IOException {
      partial.channel().force(true);
      target.createDirectories();
      if (overwrite) {
        partial.replace(target.path());
      } else if (!partial.publish(target.path())) {
        // Another sender got there first.
        try (ExistingFile existing = ExistingFile.open(target.path(), partial.channel().size())) {
          existing.compareWith(partial.channel());
          return existing.commit();
        }
      }
      syncDirectoryOf(target.path());
      return false;
    }
  }
}
