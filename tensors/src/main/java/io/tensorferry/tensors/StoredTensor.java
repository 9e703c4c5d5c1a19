package io.tensorferry.tensors;

import io.tensorferry.protocol.TensorSpec;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.function.Supplier;

/** A tensor in an open file. Its elements follow {@code headerBytes} in {@code bytes}. */
record StoredTensor(
    Path file,
    TensorSpec spec,
    ElementOrder order,
    Supplier<ByteSource> bytes,
    int headerBytes,
    boolean hasChecksum) {
  private static final int VERIFY_BYTES = 64 << 10;

  /** One whose elements lie as they are at {@code offset}. */
  static StoredTensor at(
      Path file, FileChannel channel, long offset, TensorSpec spec, ElementOrder order) {
    return new StoredTensor(
        file,
        spec,
        order,
        () -> ByteSource.of(channel, offset, offset + spec.byteSize()),
        0,
        false);
  }

  Tensor read(TensorPool pool) throws IOException {
    try (Tensor tensor = pool.allocate(spec)) {
      if (tensor.device().isHost()) {
        fill(tensor);
      } else {
        try (Tensor onHost = read(pool.on(TensorDevice.host()))) {
          onHost.copyTo(tensor).await();
        }
      }
      return tensor.share();
    }
  }

  void verify() throws IOException {
    if (!hasChecksum) {
      return;
    }
    long left = headerBytes + spec.byteSize();
    ByteBuffer buffer = ByteBuffer.allocate((int) Math.min(VERIFY_BYTES, left));
    try (ByteSource source = bytes.get()) {
      for (; left > 0; left -= buffer.limit()) {
        source.fill(buffer.clear().limit((int) Math.min(VERIFY_BYTES, left)));
      }
    } catch (IOException e) {
      throw FileErrors.at(file, e);
    }
  }

  private void fill(Tensor tensor) throws IOException {
    try (ByteSource source = bytes.get()) {
      source.skipNBytes(headerBytes);
      order.read(source, tensor);
    } catch (IOException e) {
      throw FileErrors.at(file, e);
    }
  }
}
