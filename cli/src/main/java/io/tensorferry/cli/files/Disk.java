package io.tensorferry.cli.files;

import com.sun.jna.NativeLibrary;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.FileStore;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** File operations that {@link Files} lacks. */
public final class Disk {
  private static final int AT_FDCWD = -100;
  private static final int RENAME_EXCHANGE = 2;
  private static final int CHECKED_BYTES = 1 << 20;
  private static final Path MOUNTS = Path.of("/proc/self/mountinfo");
  private static final Pattern OCTAL = Pattern.compile("\\\\([0-7]{3})");

  private Disk() {}

  /** Of whatever has the name, which may be a link. Null if nothing has. */
  static @Nullable BasicFileAttributes attributes(Path path) throws IOException {
    try {
      return Files.readAttributes(path, BasicFileAttributes.class, LinkOption.NOFOLLOW_LINKS);
    } catch (NoSuchFileException e) {
      return null;
    }
  }

  /** By lstat, which unlike access(2) counts capabilities and follows no link. */
  static boolean exists(Path path) {
    return Files.exists(path, LinkOption.NOFOLLOW_LINKS);
  }

  /** Sorted by name. */
  static List<Path> list(Path folder) throws IOException {
    return list(folder, Integer.MAX_VALUE);
  }

  static List<Path> list(Path folder, int limit) throws IOException {
    try (Stream<Path> entries = Files.list(folder)) {
      List<Path> listed = entries.limit(limit + 1L).sorted().toList();
      if (listed.size() > limit) {
        throw new FileSystemException(
            folder.toString(), null, "it has over " + limit + " entries: send them in parts");
      }
      return listed;
    } catch (UncheckedIOException e) {
      throw new IOException(Failure.describe(e), e);
    }
  }

  /** No buffer is empty. */
  static void write(FileChannel file, ByteBuffer... buffers) throws IOException {
    while (buffers.length > 0 && buffers[buffers.length - 1].hasRemaining()) {
      file.write(buffers);
    }
  }

  /** Does nothing on Windows, which cannot open a folder. */
  static void syncFolder(@Nullable Path folder) throws IOException {
    if (folder != null && Permissions.exist(folder)) {
      try (FileChannel channel = FileChannel.open(folder)) {
        channel.force(true);
      }
    }
  }

  /** With its name. Whoever wrote a file may not have synced it. */
  static void syncFile(Path file) throws IOException {
    try (FileChannel channel = FileChannel.open(file)) {
      channel.force(true);
    }
    syncFolder(file.getParent());
  }

  /** Deletes read-only folders too, and follows no link. */
  public static void deleteTree(Path path) throws IOException {
    if (Files.isDirectory(path, LinkOption.NOFOLLOW_LINKS)) {
      Permissions.grant(path, Permissions.OWNER_FOLDER);
      for (Path entry : list(path)) {
        deleteTree(entry);
      }
    }
    Files.deleteIfExists(path);
  }

  /** Swaps two names in one step. False if this system or file system cannot. */
  static boolean exchange(Path one, Path other) {
    return libc("renameat2", AT_FDCWD, one.toString(), AT_FDCWD, other.toString(), RENAME_EXCHANGE)
        == 0;
  }

  /**
   * Calls the C library. Where it lacks the function, or JNA cannot load, the call fails with -1.
   */
  static int libc(String function, Object... arguments) {
    try {
      return NativeLibrary.getProcess().getFunction(function).invokeInt(arguments);
    } catch (LinkageError noSuchCall) {
      return -1;
    }
  }

  /** The mount points at or below a real path, bind mounts included. Only Linux tells. */
  static List<Path> mountPoints(Path folder) throws IOException {
    if (!Files.isReadable(MOUNTS)) {
      return List.of();
    }
    return new String(Files.readAllBytes(MOUNTS), System.getProperty("native.encoding"))
        .lines()
        .map(line -> OCTAL.matcher(line.split(" ", 6)[4]))
        .map(
            point ->
                point.replaceAll(
                    code ->
                        Matcher.quoteReplacement(
                            Character.toString(Integer.parseInt(code.group(1), 8)))))
        .filter(point -> point.startsWith(folder.toString()))
        .map(Path::of)
        .filter(point -> point.startsWith(folder))
        .toList();
  }

  /** Only for much: to look takes longer than to write little and fail. */
  static void checkSpace(Path folder, long size) throws IOException {
    if (size < CHECKED_BYTES) {
      return;
    }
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
}
