package io.tensorferry.tests.fuzz;

import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** A target that reads each input from one temporary file into a pool. */
abstract class FileTarget implements Target {
  final Path path;
  final TensorPool pool = TensorPool.create();

  private final FileChannel file;

  FileTarget(String suffix) throws IOException {
    path = Files.createTempFile("fuzz", suffix);
    file = FileChannel.open(path, StandardOpenOption.WRITE);
  }

  /** Makes these bytes the whole file. */
  final void write(byte[] bytes) throws IOException {
    file.write(ByteBuffer.wrap(bytes), 0);
    file.truncate(bytes.length);
  }

  @Override
  public final void close() throws IOException {
    pool.close();
    file.close();
    Files.delete(path);
  }
}
