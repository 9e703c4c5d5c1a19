package io.tensorferry.tensors;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.internal.Extent;
import io.tensorferry.tensors.internal.Storage;
import io.tensorferry.verbs.internal.memory.Memory;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Reads and writes safetensors files. A file is a {@link TensorMessage}: its tensors in the order
 * of their bytes, and its {@code __metadata__}.
 *
 * <p>The caller owns, and closes, each message that it reads or maps, and still owns one that it
 * writes. Every method is safe on any thread but blocks, so keep them off the event loop. A file
 * that is truncated or inconsistent fails with an {@link IOException} that says how. A header may
 * have up to 100,000,000 bytes, and a name or a metadata key up to 50,000 characters.
 */
public final class Safetensors {
  /** A larger read or write would only be cut short by the system. */
  static final int IO_BYTES = 1 << 30;

  private Safetensors() {}

  /** Reads a whole file into the pool. The caller closes the result. */
  public static TensorMessage read(Path file, TensorPool pool) throws IOException {
    try (FileChannel channel = open(file)) {
      Header header = readHeader(file, channel);
      Descriptor descriptor = describe(file, header);
      List<Tensor> tensors = new ArrayList<>();
      try {
        channel.position(header.dataOffset());
        for (TensorSpec spec : header.tensors().values()) {
          Tensor tensor = pool.allocate(spec);
          tensors.add(tensor);
          fill(tensor, channel, file);
        }
      } catch (IOException | RuntimeException e) {
        tensors.forEach(Tensor::close);
        throw e;
      }
      return new TensorMessage(descriptor, tensors.toArray(new Tensor[0]), null);
    }
  }

  /**
   * Maps a file, with no copy. The tensors are read-only, and may not be aligned to their elements.
   * The caller closes the result. <b>Truncating the file crashes whoever then reads them</b>;
   * replacing it, as {@link #write} does, is safe.
   */
  public static TensorMessage map(Path file) throws IOException {
    try (FileChannel channel = open(file)) {
      Header header = readHeader(file, channel);
      Descriptor descriptor = describe(file, header);
      Tensor[] tensors = new Tensor[descriptor.count()];
      Memory memory = Memory.mapFile(file, header.dataOffset() + descriptor.payloadBytes());
      Storage storage = Storage.wrapping(memory, tensors.length);
      long address = memory.address() + header.dataOffset();
      for (int i = 0; i < tensors.length; i++) {
        TensorSpec spec = descriptor.spec(i);
        tensors[i] = new Tensor(spec, Extent.of(storage, address, spec.byteSize()));
        address += spec.byteSize();
      }
      return new TensorMessage(descriptor, tensors, null);
    }
  }

  /**
   * Writes a message, which stays the caller's. The file is replaced in one step once it is whole
   * and synced, so a failure leaves what was there. Tensors with wider elements come first, which
   * aligns them all.
   *
   * @throws IllegalArgumentException for a name or a dtype that the format cannot hold
   */
  public static void write(Path file, TensorMessage message) throws IOException {
    SafetensorsWriter.write(file, message);
  }

  /**
   * Reads an open file's header, and checks that it accounts for exactly the file's bytes. The
   * channel stays open, and its position does not change.
   */
  public static Header readHeader(FileChannel file) throws IOException {
    return SafetensorsParser.parse(file);
  }

  private static Header readHeader(Path file, FileChannel channel) throws IOException {
    try {
      return readHeader(channel);
    } catch (IOException e) {
      throw failure(file, String.valueOf(e.getMessage()), e);
    }
  }

  // Opening a pipe would block, and a pipe has no size to check the header against.
  private static FileChannel open(Path file) throws IOException {
    if (Files.exists(file) && !Files.isRegularFile(file)) {
      throw failure(file, "not a regular file", null);
    }
    return FileChannel.open(file);
  }

  private static Descriptor describe(Path file, Header header) throws IOException {
    try {
      return new Descriptor(
          header.tensors().keySet().toArray(new String[0]),
          header.tensors().values().toArray(new TensorSpec[0]),
          header.metadata());
    } catch (IllegalArgumentException e) {
      throw failure(file, "too much for one message: " + e.getMessage(), e);
    }
  }

  private static void fill(Tensor tensor, FileChannel channel, Path file) throws IOException {
    long size = tensor.byteSize();
    for (long done = 0; done < size; ) {
      int read = channel.read(tensor.bytes(done, (int) Math.min(IO_BYTES, size - done)));
      if (read < 0) {
        throw failure(file, "it was truncated while it was being read", null);
      }
      done += read;
    }
  }

  private static IOException failure(Path file, String problem, @Nullable Exception cause) {
    return new IOException(Text.reason(file.toString()) + ": " + problem, cause);
  }

  /** What a file holds. Immutable, and safe on any thread. */
  public static final class Header {
    private final Map<String, TensorSpec> tensors;
    private final Map<String, String> metadata;
    private final long dataOffset;

    Header(Map<String, TensorSpec> tensors, Map<String, String> metadata, long dataOffset) {
      this.tensors = Collections.unmodifiableMap(tensors);
      this.metadata = Collections.unmodifiableMap(metadata);
      this.dataOffset = dataOffset;
    }

    /** The tensors in the order of their bytes, which follow each other to the end of the file. */
    public Map<String, TensorSpec> tensors() {
      return tensors;
    }

    public Map<String, String> metadata() {
      return metadata;
    }

    /** Where in the file the first tensor starts. */
    public long dataOffset() {
      return dataOffset;
    }
  }
}
