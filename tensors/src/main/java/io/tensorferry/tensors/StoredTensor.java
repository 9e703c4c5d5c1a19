package io.tensorferry.tensors;

import io.tensorferry.protocol.TensorSpec;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.function.Function;

/** A tensor in a file. Its elements follow {@code headerBytes} in {@code bytes}. */
record StoredTensor(
    ListedFile file,
    TensorSpec spec,
    ElementOrder order,
    Function<FileChannel, ByteSource> bytes,
    int headerBytes,
    boolean hasChecksum) {
  private static final int VERIFY_BYTES = 64 << 10;

  /** One whose elements lie as they are at {@code offset}. */
  static StoredTensor at(ListedFile file, long offset, TensorSpec spec, ElementOrder order) {
    return new StoredTensor(
        file,
        spec,
        order,
        channel -> ByteSource.of(channel, offset, offset + spec.byteSize()),
        0,
        false);
  }

  Tensor read(TensorPool pool) throws IOException {
    try (Tensor tensor = pool.allocateUninitialized(spec)) {
      if (tensor.device().isHost()) {
        var unused = file.read(channel -> fill(tensor, channel));
      } else {
        try (Tensor onHost = read(pool.on(TensorDevice.host()))) {
          onHost.copyTo(tensor).await();
        }
      }
      return tensor.share();
    }
  }

  void verify() throws IOException {
    if (hasChecksum) {
      var unused = file.read(this::readAndDrop);
    }
  }

  private long readAndDrop(FileChannel channel) throws IOException {
    long size = headerBytes + spec.byteSize();
    ByteBuffer buffer = ByteBuffer.allocate((int) Math.min(VERIFY_BYTES, size));
    try (ByteSource source = bytes.apply(channel)) {
      for (long left = size; left > 0; left -= buffer.limit()) {
        source.fill(buffer.clear().limit((int) Math.min(VERIFY_BYTES, left)));
      }
    }
    return size;
  }

  private Tensor fill(Tensor tensor, FileChannel channel) throws IOException {
    try (ByteSource source = bytes.apply(channel)) {
      source.skipNBytes(headerBytes);
      order.read(source, tensor);
    }
    return tensor;
  }
}
