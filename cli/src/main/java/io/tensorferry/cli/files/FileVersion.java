package io.tensorferry.cli.files;

import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.FileTime;
import org.jspecify.annotations.Nullable;

/** What differs once a file has been written to or replaced. */
record FileVersion(@Nullable Object key, long size, FileTime modified) {
  static FileVersion of(BasicFileAttributes file) {
    return new FileVersion(file.fileKey(), file.size(), file.lastModifiedTime());
  }
}
