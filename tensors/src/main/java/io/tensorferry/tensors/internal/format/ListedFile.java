package io.tensorferry.tensors.internal.format;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.FileTime;
import org.jspecify.annotations.Nullable;

/**
 * A file whose tensors are listed now and read later. It stays open in between or, since a folder
 * can have more files than a process may hold open, is opened again for each read.
 */
final class ListedFile {
  interface Reader<T> {
    /** Leaves the channel open. */
    T read(FileChannel channel) throws IOException;
  }

  record Version(@Nullable Object key, long size, FileTime modified) {
    static Version of(Path path) throws IOException {
      BasicFileAttributes now = Files.readAttributes(path, BasicFileAttributes.class);
      return new Version(now.fileKey(), now.size(), now.lastModifiedTime());
    }
  }

  private final Path path;
  private final @Nullable FileChannel held;
  private final Version listed;

  private ListedFile(Path path, @Nullable FileChannel held, Version listed) {
    this.path = path;
    this.held = held;
    this.listed = listed;
  }

  static ListedFile open(Path path, boolean hold) throws IOException {
    Content.checkLink(path);
    Version version = Version.of(path);
    return new ListedFile(path, hold ? Content.open(path) : null, version);
  }

  Path path() {
    return path;
  }

  /** Errors name the file. */
  <T> T read(Reader<T> reader) throws IOException {
    try {
      if (held != null) {
        return reader.read(held);
      }
      try (FileChannel channel = Content.open(path)) {
        if (!Version.of(path).equals(listed)) {
          throw new IOException("it has changed since it was listed: open the folder again");
        }
        return reader.read(channel);
      }
    } catch (IOException e) {
      throw FileErrors.at(path, e);
    }
  }

  void close() {
    try {
      if (held != null) {
        held.close();
      }
    } catch (IOException e) {
      // It was only read, so nothing is lost.
    }
  }
}
