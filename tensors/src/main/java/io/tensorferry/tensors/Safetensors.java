package io.tensorferry.tensors;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.tensors.internal.format.FileErrors;
import io.tensorferry.tensors.internal.format.SafetensorsParser;
import io.tensorferry.tensors.internal.format.SafetensorsWriter;
import io.tensorferry.tensors.internal.payload.Extent;
import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.memory.Memory;
import java.io.IOException;
import java.nio.file.Path;

/**
 * Reads and writes safetensors files. A file is a {@link TensorMessage}: its tensors in the order
 * of their bytes, and its {@code __metadata__}. {@link TensorFile} also lists a file, and reads a
 * sharded model.
 *
 * <p>The caller owns, and closes, each message that it reads or maps, and still owns one that it
 * writes. Every method is safe on any thread but blocks, so keep them off the event loop. A file
 * that is truncated or inconsistent fails with an {@link IOException} that says how. A header may
 * have up to 100,000,000 bytes.
 */
public final class Safetensors {
  private Safetensors() {}

  /** Reads a whole file into the pool. The caller closes the result. */
  public static TensorMessage read(Path file, TensorPool pool) throws IOException {
    try (TensorFile opened = TensorFile.open(file, TensorFile.Format.SAFETENSORS)) {
      return opened.read(pool);
    }
  }

  /**
   * Maps a file, with no copy. The tensors are read-only, and may not be aligned to their elements.
   * The caller closes the result. <b>Truncating the file crashes whoever then reads them</b>;
   * replacing it, as {@link #write} does, is safe.
   */
  public static TensorMessage map(Path file) throws IOException {
    SafetensorsParser.Header header = SafetensorsParser.parse(file);
    try {
      Descriptor descriptor = TensorFile.describe(header.tensors(), header.metadata());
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
    } catch (IOException e) {
      throw FileErrors.at(file, e);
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
    message.whileHeld(tensors -> SafetensorsWriter.write(file, tensors, message.metadata()));
  }

  /**
   * Writes a message as a model's folder, under Hugging Face's names: shards that each have the
   * metadata and at most {@code maxShardBytes} of tensors, or one larger tensor, and last their
   * index. The folder is created if need be, and must not hold a model yet.
   *
   * @throws IllegalArgumentException for a name or a dtype that the format cannot hold
   */
  public static void writeSharded(Path folder, TensorMessage message, long maxShardBytes)
      throws IOException {
    if (maxShardBytes <= 0 || message.tensors().isEmpty()) {
      throw new IllegalArgumentException(
          "shards need a size above 0 and a tensor, not " + maxShardBytes + " and " + message);
    }
    message.whileHeld(
        tensors ->
            SafetensorsWriter.writeSharded(folder, tensors, message.metadata(), maxShardBytes));
  }
}
