package io.tensorferry.cli.files;

import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Where a sender's name leads: always below the root, and never through a symbolic link. */
final class Destination {
  /** From the root to the file's parent. */
  private final List<Path> directories;

  private final Path path;

  private Destination(List<Path> directories, Path path) {
    this.directories = directories;
    this.path = path;
  }

  static Destination of(Path root, String name, boolean isFolder) throws IOException {
    String problem = Names.problem(name, isFolder);
    if (problem != null) {
      throw new IOException(problem);
    }
    List<Path> directories = new ArrayList<>();
    Path path = root;
    for (String part : name.split("/", -1)) {
      directories.add(path);
      path = child(path, part);
    }
    return new Destination(directories, path);
  }

  static IOException noDirectory(Object name, BasicFileAttributes found) {
    return new IOException(
        name
            + (found.isSymbolicLink() ? " is a symbolic link" : " is a file")
            + ", where a directory is needed: remove it");
  }

  /** Fails unless what has the name may be the very file that is to be stored there. */
  static void checkMayBeSame(String name, BasicFileAttributes found, long size) throws IOException {
    if (!found.isRegularFile() || found.size() != size) {
      throw differs(name);
    }
  }

  /** Fails unless a file that must not be replaced has the same bytes as the one that came. */
  static void checkSame(String name, Path existing, Path arrived) throws IOException {
    if (!Files.isRegularFile(existing, LinkOption.NOFOLLOW_LINKS)
        || Files.mismatch(existing, arrived) >= 0) {
      throw differs(name);
    }
    Disk.syncFile(existing);
  }

  static IOException differs(String name) {
    return new IOException(
        "a different file named " + name + " exists: remove it, or run `receive` with --overwrite");
  }

  Path path() {
    return path;
  }

  /** Of whatever has the name, which may be a link. */
  @Nullable BasicFileAttributes attributes() throws IOException {
    return nearestDirectory().equals(path.getParent()) ? Disk.attributes(path) : null;
  }

  /** The last directory on the way that exists. */
  Path nearestDirectory() throws IOException {
    int depth = 1;
    while (depth < directories.size() && isDirectory(directories.get(depth))) {
      depth++;
    }
    return directories.get(depth - 1);
  }

  void createDirectories() throws IOException {
    for (Path directory : directories.subList(1, directories.size())) {
      while (!isDirectory(directory)) {
        try {
          Files.createDirectory(directory);
          Disk.syncFolder(directory.getParent());
        } catch (FileAlreadyExistsException raced) {
          // Another sender made it, or something else took its place: look again.
        }
      }
    }
  }

  /** False if nothing has that name. */
  private boolean isDirectory(Path directory) throws IOException {
    BasicFileAttributes attributes = Disk.attributes(directory);
    if (attributes != null && !attributes.isDirectory()) {
      throw noDirectory(directories.get(0).relativize(directory), attributes);
    }
    return attributes != null;
  }

  private static Path child(Path directory, String part) throws IOException {
    try {
      Path child = directory.resolve(part);
      // Windows has more ways to spell a path than the slash.
      if (!directory.equals(child.getParent())) {
        throw new IOException("that is not a plain relative path");
      }
      return child;
    } catch (InvalidPathException e) {
      throw new IOException("the receiver's locale cannot spell that name: set LC_ALL=C.UTF-8", e);
    }
  }
}
