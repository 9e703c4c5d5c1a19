package io.tensorferry.cli.demo;

import io.tensorferry.cli.files.Disk;
import io.tensorferry.cli.support.Failure;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;

/**
 * The demo's temporary directory. Both of its processes delete it as they exit, so it goes even if
 * one of them is killed.
 */
final class DemoDirectory implements AutoCloseable {
  private static final String PREFIX = "tensorferry-demo-";
  private static final int DELETE_ATTEMPTS = 5;

  private final Path path;

  private DemoDirectory(Path path) {
    this.path = path;
    try {
      Runtime.getRuntime().addShutdownHook(new Thread(this::close, "directory"));
    } catch (IllegalStateException exiting) {
      close();
      throw exiting;
    }
  }

  static DemoDirectory create() {
    String configured = Objects.requireNonNullElse(System.getenv("TMPDIR"), "");
    Path parent = Path.of(configured.isEmpty() ? System.getProperty("java.io.tmpdir") : configured);
    try {
      return new DemoDirectory(Files.createTempDirectory(parent, PREFIX));
    } catch (IOException e) {
      throw new Failure(
          "cannot write to " + parent + " (" + Failure.reason(e) + "): set TMPDIR", e);
    }
  }

  /** Shares the directory that the other process has created. */
  static DemoDirectory adopt(Path path) {
    if (!String.valueOf(path.getFileName()).startsWith(PREFIX)) {
      throw new Failure(path + " is not the demo's directory");
    }
    return new DemoDirectory(path);
  }

  Path path() {
    return path;
  }

  @Override
  public void close() {
    for (int attempt = 0; attempt < DELETE_ATTEMPTS && Files.exists(path); attempt++) {
      try {
        Disk.deleteTree(path);
      } catch (IOException raced) {
        // The other process, or another thread, is deleting or adding files.
      }
    }
  }
}
