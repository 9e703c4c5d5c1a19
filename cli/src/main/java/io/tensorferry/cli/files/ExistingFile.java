package io.tensorferry.cli.files;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/**
 * A file that must not be replaced. What arrives is compared with it, so it needs no disk space.
 */
final class ExistingFile implements IncomingFile {
  private static final int BUFFER_BYTES = 256 << 10;

  private final Path path;
  private final FileChannel file;
  private final ByteBuffer ours = ByteBuffer.allocate(BUFFER_BYTES);

  private ExistingFile(Path path, FileChannel file) {
    this.path = path;
    this.file = file;
  }

  static ExistingFile open(Path path, long size) throws IOException {
    if (Files.isDirectory(path, LinkOption.NOFOLLOW_LINKS)) {
      throw new IOException("a directory of that name is in the way");
    }
    if (!Files.isRegularFile(path, LinkOption.NOFOLLOW_LINKS) || Files.size(path) != size) {
      throw differs();
    }
    return new ExistingFile(
        path, FileChannel.open(path, StandardOpenOption.READ, LinkOption.NOFOLLOW_LINKS));
  }

  @Override
  public void append(ByteBuffer[] buffers) throws IOException {
    for (ByteBuffer theirs : buffers) {
      while (theirs.hasRemaining()) {
        int read = file.read(ours.clear().limit(Math.min(BUFFER_BYTES, theirs.remaining())));
        if (read < 0 || !ours.flip().equals(theirs.slice(theirs.position(), read))) {
          throw differs();
        }
        theirs.position(theirs.position() + read);
      }
    }
  }

  void compareWith(FileChannel other) throws IOException {
    ByteBuffer theirs = ByteBuffer.allocate(BUFFER_BYTES);
    other.position(0);
    while (other.read(theirs.clear()) > 0) {
      append(new ByteBuffer[] {theirs.flip()});
    }
  }

  long size() throws IOException {
    return file.size();
  }

  String sha256() throws IOException {
    return Sha256.of(file, size(), String.valueOf(path.getFileName()));
  }

  /** Whoever wrote it may not have synced it. */
  void sync() throws IOException {
    file.force(true);
    Disk.syncFolder(path.getParent());
  }

  @Override
  public boolean commit() throws IOException {
    if (file.position() != file.size()) {
      throw differs();
    }
    sync();
    return true;
  }

  @Override
  public void close() throws IOException {
    file.close();
  }

  static IOException differs() {
    return new IOException(
        "a different file of that name exists: remove it, or run `receive` with --overwrite");
  }
}
