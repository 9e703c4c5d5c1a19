package io.tensorferry.cli;

import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Where a sender's name leads: always below the root, and never through a symbolic link. */
final class Destination {
  private static final int MAX_NAME_CHARS = 4096;
  private static final int MAX_PARTS = 64;

  /** From the root to the file's parent. */
  private final List<Path> directories;

  private final Path path;

  private Destination(List<Path> directories, Path path) {
    this.directories = directories;
    this.path = path;
  }

  static Destination of(Path root, String name, FileKind kind) throws IOException {
    String[] parts = name.split("/", MAX_PARTS + 1);
    if (name.length() > MAX_NAME_CHARS || parts.length > MAX_PARTS) {
      throw new IOException(
          "a name has at most " + MAX_NAME_CHARS + " characters and " + MAX_PARTS + " parts");
    }
    List<Path> directories = new ArrayList<>();
    Path path = root;
    for (String part : parts) {
      directories.add(path);
      path = child(path, part);
    }
    if (!kind.allows(name)) {
      throw new IOException(
          "nothing hidden is stored, except a tensor file under its own extension");
    }
    return new Destination(directories, path);
  }

  Path path() {
    return path;
  }

  /** Of whatever has the name, which may be a link. */
  @Nullable BasicFileAttributes attributes() throws IOException {
    return nearestDirectory().equals(path.getParent()) ? attributesOf(path) : null;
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
          Inbox.syncDirectoryOf(directory);
        } catch (FileAlreadyExistsException raced) {
          // Another sender made it, or something else took its place: look again.
        }
      }
    }
  }

  /** False if nothing has that name. */
  private boolean isDirectory(Path directory) throws IOException {
    BasicFileAttributes attributes = attributesOf(directory);
    if (attributes != null && !attributes.isDirectory()) {
      throw new IOException(
          directories.get(0).relativize(directory)
              + (attributes.isSymbolicLink() ? " is a symbolic link" : " is a file")
              + ", where a directory is needed: remove it");
    }
    return attributes != null;
  }

  private static Path child(Path directory, String part) throws IOException {
    if (!Set.of("", ".", "..").contains(part)
        && !part.contains("\0")
        && !PartialFile.isPartial(part)) {
      try {
        Path child = directory.resolve(part);
        // Windows has more ways to spell a path than the slash.
        if (directory.equals(child.getParent())) {
          return child;
        }
      } catch (InvalidPathException e) {
        throw new IOException(
            "the receiver's locale cannot spell that name: set LC_ALL=C.UTF-8", e);
      }
    }
    throw new IOException("that is not a plain relative path");
  }

  private static @Nullable BasicFileAttributes attributesOf(Path file) throws IOException {
    try {
      return Files.readAttributes(file, BasicFileAttributes.class, LinkOption.NOFOLLOW_LINKS);
    } catch (NoSuchFileException e) {
      return null;
    }
  }
}
