package io.tensorferry.tensors.internal.format;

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

/** Writes {@code .npy} and {@code .npz} files. */
public final class NumPyWriter {
  /** The same for every member, so that the same tensors give the same file. */
  private static final LocalDateTime MEMBER_TIME = LocalDateTime.of(1980, 1, 2, 0, 0);

  private static final int BUFFER_BYTES = 64 << 10;

  private NumPyWriter() {}

  public static void writeNpy(Path file, TensorBytes tensor) throws IOException {
    byte[] header = NpyHeader.encode(tensor.spec());
    AtomicFile.replace(file, channel -> writeArray(header, tensor, TensorBytes.into(channel)));
  }

  /** {@code method} is one of {@link ZipEntry}'s. */
  public static void writeNpz(Path file, Map<String, TensorBytes> tensors, int method)
      throws IOException {
    Map<ZipEntry, TensorBytes> members = new LinkedHashMap<>();
    for (Map.Entry<String, TensorBytes> tensor : tensors.entrySet()) {
      members.put(describe(tensor.getKey(), tensor.getValue(), method), tensor.getValue());
    }
    AtomicFile.replace(file, channel -> writeMembers(members, channel));
  }

  private static ZipEntry describe(String name, TensorBytes tensor, int method) throws IOException {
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

  private static void writeMembers(Map<ZipEntry, TensorBytes> members, FileChannel channel)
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
      for (Map.Entry<ZipEntry, TensorBytes> member : members.entrySet()) {
        zip.putNextEntry(member.getKey());
        writeArray(NpyHeader.encode(member.getValue().spec()), member.getValue(), sink);
        zip.closeEntry();
      }
    }
  }

  private static void writeArray(byte[] header, TensorBytes tensor, TensorBytes.Sink sink)
      throws IOException {
    sink.accept(ByteBuffer.wrap(header));
    tensor.drain(sink);
  }
}
