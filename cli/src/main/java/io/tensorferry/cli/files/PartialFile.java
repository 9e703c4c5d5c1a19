package io.tensorferry.cli.files;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.channels.OverlappingFileLockException;
import java.nio.file.DirectoryStream;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.HashSet;
import java.util.Set;
import java.util.UUID;

/**
 * A hidden temporary file, which is deleted on close and when the JVM exits. {@code kill -9} leaves
 * it, but drops its lock, and that tells the next receiver to {@linkplain #sweep sweep} it away.
 */
final class PartialFile implements AutoCloseable {
  /** Guarded by itself, as is {@link #exiting}. */
  private static final Set<Path> OPEN = new HashSet<>();

  private static boolean exiting;

  static {
    Runtime.getRuntime().addShutdownHook(new Thread(PartialFile::deleteAll, "partial-files"));
  }

  private final Path path;
  private final FileChannel channel;

  private PartialFile(Path path, FileChannel channel) {
    this.path = path;
    this.channel = channel;
  }

  static PartialFile create(Path directory, int mode) throws IOException {
    while (true) {
      PartialFile file =
          open(directory.resolve(Names.OWN_PREFIX + UUID.randomUUID() + ".part"), mode);
      try {
        file.channel.lock();
      } catch (IOException noLocks) {
        // A sweep cannot lock it on this file system either, and so leaves it alone.
      }
      // Another receiver's sweep may have come before the lock.
      if (Disk.exists(file.path)) {
        return file;
      }
      file.close();
    }
  }

  /** Deletes the partial files that no process is writing. Only before this one makes any there. */
  static void sweep(Path directory) throws IOException {
    try (DirectoryStream<Path> files =
        Files.newDirectoryStream(
            directory,
            file ->
                Names.isOwn(String.valueOf(file.getFileName()))
                    && Files.isRegularFile(file, LinkOption.NOFOLLOW_LINKS))) {
      for (Path file : files) {
        try (FileChannel channel =
            FileChannel.open(file, StandardOpenOption.READ, LinkOption.NOFOLLOW_LINKS)) {
          if (channel.tryLock(0, Long.MAX_VALUE, true) != null) {
            Files.delete(file);
          }
        } catch (IOException | OverlappingFileLockException notOurs) {
          // Another user's, or just finished.
        }
      }
    }
  }

  Path path() {
    return path;
  }

  FileChannel channel() {
    return channel;
  }

  /** Gives a file that name unless it is taken, and says whether it did. */
  static boolean publish(Path file, Path target) throws IOException {
    try {
      linkOrMove(file, target);
      return true;
    } catch (FileAlreadyExistsException e) {
      return false;
    }
  }

  @Override
  public void close() throws IOException {
    try (channel) {
      Files.deleteIfExists(path);
    } finally {
      synchronized (OPEN) {
        OPEN.remove(path);
      }
    }
  }

  // A rename would replace a file that appeared since the last look. A link cannot.
  private static void linkOrMove(Path path, Path target) throws IOException {
    try {
      Files.createLink(target, path);
    } catch (IOException | UnsupportedOperationException takenOrNoHardLinks) {
      synchronized (OPEN) {
        Files.move(path, target);
      }
    }
    Files.deleteIfExists(path);
  }

  private static PartialFile open(Path path, int mode) throws IOException {
    synchronized (OPEN) {
      if (exiting) {
        throw new IOException("the receiver is stopping");
      }
      FileChannel channel =
          FileChannel.open(
              path,
              Set.of(
                  StandardOpenOption.CREATE_NEW, StandardOpenOption.READ, StandardOpenOption.WRITE),
              Permissions.attributes(path, mode | Permissions.OWNER_FILE));
      OPEN.add(path);
      return new PartialFile(path, channel);
    }
  }

  private static void deleteAll() {
    // Lets a folder's commit finish.
    synchronized (OutputDirectory.PUBLISHING) {
      synchronized (OPEN) {
        exiting = true;
        OPEN.forEach(path -> path.toFile().delete());
      }
    }
  }
}
