package io.tensorferry.tensors.internal.format;

import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.zip.CRC32;
import java.util.zip.DataFormatException;
import java.util.zip.Inflater;
import org.jspecify.annotations.Nullable;

/** A file of {@code size} bytes in a zip archive, where it takes {@code storedSize}. */
record ZipMember(String name, long start, long storedSize, long size, boolean deflated, int crc) {
  private static final int INPUT_BYTES = 32 << 10;

  /** Yields at most {@code size} bytes. The read that reaches the last one checks them all. */
  ByteSource open(FileChannel archive) {
    return new Reader(ByteSource.of(archive, start, start + storedSize));
  }

  private final class Reader extends ByteSource {
    private final ByteSource stored;
    private final @Nullable Inflater inflater = deflated ? new Inflater(true) : null;
    private final ByteBuffer input =
        ByteBuffer.allocate(deflated ? (int) Math.min(INPUT_BYTES, storedSize) : 0);
    private final CRC32 checksum = new CRC32();
    private long remaining = size;

    Reader(ByteSource stored) {
      this.stored = stored;
    }

    @Override
    int read(ByteBuffer into) throws IOException {
      if (remaining == 0) {
        return -1;
      }
      ByteBuffer part = into.slice(into.position(), (int) Math.min(into.remaining(), remaining));
      int read = decode(part);
      if (read < 0) {
        throw damaged("is shorter than it claims");
      }
      checksum.update(part.flip());
      into.position(into.position() + read);
      remaining -= read;
      if (remaining == 0) {
        if (decode(ByteBuffer.allocate(1)) > 0) {
          throw damaged("is longer than it claims");
        }
        if ((int) checksum.getValue() != crc) {
          throw damaged("fails its CRC");
        }
      }
      return read;
    }

    @Override
    public void close() {
      if (inflater != null) {
        inflater.end();
      }
    }

    private int decode(ByteBuffer into) throws IOException {
      if (inflater == null) {
        return stored.read(into);
      }
      try {
        while (true) {
          int inflated = inflater.inflate(into);
          if (inflated > 0) {
            return inflated;
          }
          if (inflater.finished() || !inflater.needsInput() || stored.read(input.clear()) < 0) {
            return -1;
          }
          inflater.setInput(input.flip());
        }
      } catch (DataFormatException e) {
        throw damaged("cannot be inflated");
      }
    }

    private IOException damaged(String problem) {
      return new IOException(
          "a damaged .npz file (" + Text.quote(name) + " " + problem + "): copy or save it again");
    }
  }
}
