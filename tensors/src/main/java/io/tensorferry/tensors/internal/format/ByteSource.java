package io.tensorferry.tensors.internal.format;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;

/** A stream that can also read straight into native memory. */
abstract class ByteSource extends InputStream {
  /** Part of a file. Reading it does not move the channel's position, nor closing it close that. */
  static ByteSource of(FileChannel file, long start, long end) {
    return new FileRange(file, start, end);
  }

  /** Reads at least one byte into a buffer that has room, or returns -1 at the end. */
  abstract int read(ByteBuffer into) throws IOException;

  final void fill(ByteBuffer buffer) throws IOException {
    while (buffer.hasRemaining()) {
      if (read(buffer) < 0) {
        throw new IOException("it was truncated while it was being read");
      }
    }
  }

  @Override
  public final int read() throws IOException {
    byte[] one = new byte[1];
    return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
  }

  @Override
  public final int read(byte[] into, int offset, int length) throws IOException {
    return length == 0 ? 0 : read(ByteBuffer.wrap(into, offset, length));
  }

  private static final class FileRange extends ByteSource {
    private final FileChannel file;
    private final long end;
    private long position;

    FileRange(FileChannel file, long start, long end) {
      this.file = file;
      this.position = start;
      this.end = end;
    }

    @Override
    int read(ByteBuffer into) throws IOException {
      if (position >= end) {
        return -1;
      }
      int room = (int) Math.min(into.remaining(), end - position);
      int read = file.read(into.slice(into.position(), room), position);
      if (read > 0) {
        position += read;
        into.position(into.position() + read);
      }
      return read;
    }
  }
}
