package io.tensorferry.tensors;

import io.tensorferry.protocol.internal.Text;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.zip.CRC32;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/**
 * Writes NumPy's {@code .npy} and {@code .npz} files, which {@link TensorFile} reads.
 *
 * <p>What is written stays the caller's. A file is replaced in one step once it is whole and
 * synced, so a failure leaves what was there. Every method is safe on any thread but blocks, and
 * throws {@link IllegalArgumentException} for a dtype that NumPy lacks, such as {@code BF16}.
 */
public final class NumPy {
  /** The same for every member, so that the same tensors give the same file. */
  private static final LocalDateTime MEMBER_TIME = LocalDateTime.of(1980, 1, 2, 0, 0);

  private static final int BUFFER_BYTES = 64 << 10;

  private NumPy() {}

  /** Writes one tensor as {@code numpy.save} does. */
  public static void writeNpy(Path file, Tensor tensor) throws IOException {
    try (Tensor held = tensor.share()) {
      byte[] header = NpyHeader.encode(held.spec());
      AtomicFile.replace(file, channel -> writeArray(header, held, TensorBytes.into(channel)));
    }
  }

  /** Writes a message's tensors as {@code numpy.savez} does. The format holds no metadata. */
  public static void writeNpz(Path file, TensorMessage message) throws IOException {
    writeArchive(file, message, ZipEntry.STORED);
  }

  /** Like {@link #writeNpz}, and deflated as by {@code numpy.savez_compressed}. */
  public static void writeCompressedNpz(Path file, TensorMessage message) throws IOException {
    writeArchive(file, message, ZipEntry.DEFLATED);
  }

  private static void writeArchive(Path file, TensorMessage message, int method)
      throws IOException {
    TensorBytes.holding(
        message,
        tensors -> {
          Map<ZipEntry, Tensor> members = new LinkedHashMap<>();
          for (Map.Entry<String, Tensor> tensor : tensors.entrySet()) {
            members.put(describe(tensor.getKey(), tensor.getValue(), method), tensor.getValue());
          }
          AtomicFile.replace(file, channel -> writeMembers(members, channel));
        });
  }

  private static ZipEntry describe(String name, Tensor tensor, int method) throws IOException {
    if (name.contains("\0")) {
      throw new IllegalArgumentException(
          "NumPy would cut the name " + Text.quote(name) + " at its NUL: rename that tensor");
    }
    byte[] header = NpyHeader.encode(tensor.spec());
    ZipEntry entry = new ZipEntry(name + NpyHeader.SUFFIX);
    entry.setTimeLocal(MEMBER_TIME);
    entry.setMethod(method);
    entry.setSize(header.length + tensor.byteSize());
    if (method == ZipEntry.STORED) {
      CRC32 crc = new CRC32();
      writeArray(header, tensor, crc::update);
      entry.setCrc(crc.getValue());
    }
    return entry;
  }

  private static void writeMembers(Map<ZipEntry, Tensor> members, FileChannel channel)
      throws IOException {
    BufferedOutputStream leftOpen =
        new BufferedOutputStream(Channels.newOutputStream(channel), BUFFER_BYTES) {
          @Override
          public void close() throws IOException {
            flush();
          }
        };
    try (ZipOutputStream zip = new ZipOutputStream(leftOpen)) {
      TensorBytes.Sink sink = TensorBytes.into(Channels.newChannel(zip));
      for (Map.Entry<ZipEntry, Tensor> member : members.entrySet()) {
        zip.putNextEntry(member.getKey());
        writeArray(NpyHeader.encode(member.getValue().spec()), member.getValue(), sink);
        zip.closeEntry();
      }
    }
  }

  private static void writeArray(byte[] header, Tensor tensor, TensorBytes.Sink sink)
      throws IOException {
    sink.accept(ByteBuffer.wrap(header));
    TensorBytes.drain(tensor, sink);
  }
}
