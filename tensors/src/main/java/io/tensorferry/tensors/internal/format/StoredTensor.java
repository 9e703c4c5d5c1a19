package io.tensorferry.tensors.internal.format;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.internal.payload.Extent;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A tensor in a file. Its elements follow {@code headerBytes} in {@code bytes}.
 *
 * @param problem why no tensor can hold this array, or null; the spec is then that of its bytes
 */
public record StoredTensor(
    ListedFile file,
    TensorSpec spec,
    ElementOrder order,
    Function<FileChannel, ByteSource> bytes,
    int headerBytes,
    boolean hasChecksum,
    @Nullable String problem) {
  private static final int VERIFY_BYTES = 64 << 10;

  /** One whose elements lie as they are at {@code offset}. */
  static StoredTensor at(ListedFile file, long offset, TensorSpec spec) {
    return new StoredTensor(
        file,
        spec,
        ElementOrder.OF_TENSORS,
        channel -> ByteSource.of(channel, offset, offset + spec.byteSize()),
        0,
        false,
        null);
  }

  /** A NumPy array, whose {@code bytes} start with that header. */
  static StoredTensor of(
      ListedFile file,
      NpyHeader header,
      Function<FileChannel, ByteSource> bytes,
      boolean hasChecksum) {
    return new StoredTensor(
        file,
        header.spec(),
        header.order(),
        bytes,
        header.byteSize(),
        hasChecksum,
        header.problem());
  }

  /** Fails, with the file and that name, if no tensor can hold this. */
  public void checkReadable(String name) throws IOException {
    if (problem != null) {
      throw FileErrors.at(file.path(), Text.quote(name) + " is " + problem);
    }
  }

  /** Fills a contiguous extent in host memory. */
  public void readInto(Extent target) throws IOException {
    var unused = file.read(channel -> fill(target, channel));
  }

  public void verify() throws IOException {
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

  private Extent fill(Extent target, FileChannel channel) throws IOException {
    try (ByteSource source = bytes.apply(channel)) {
      source.skipNBytes(headerBytes);
      order.read(source, new TensorBytes(spec, target));
    }
    return target;
  }
}
