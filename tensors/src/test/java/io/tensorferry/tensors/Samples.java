package io.tensorferry.tensors;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.zip.CRC32;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/** The bytes of files, made without the code under test. */
final class Samples {
  static final byte[] LFS_POINTER =
      latin1("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
  static final byte[] PYTORCH =
      zip(ZipEntry.STORED, "archive/data.pkl", latin1("\u0080\2}."), "archive/data/0", new byte[4]);

  private Samples() {}

  static byte[] latin1(String text) {
    return text.getBytes(ISO_8859_1);
  }

  static String dictionary(String descr, boolean fortran, String shape) {
    return "{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n"
        .formatted(descr, fortran ? "True" : "False", shape);
  }

  static byte[] npy(int version, String dictionary, byte[] data) {
    ByteBuffer file =
        ByteBuffer.allocate((version == 1 ? 10 : 12) + dictionary.length() + data.length)
            .order(ByteOrder.LITTLE_ENDIAN)
            .put(latin1("\u0093NUMPY"))
            .putShort((short) version);
    if (version == 1) {
      file.putShort((short) dictionary.length());
    } else {
      file.putInt(dictionary.length());
    }
    return file.put(latin1(dictionary)).put(data).array();
  }

  /** A vector of these bytes. */
  static byte[] npy(byte... data) {
    return npy(1, dictionary("|u1", false, "(" + data.length + ",)"), data);
  }

  /** An archive of names, each followed by its bytes. */
  static byte[] zip(int method, Object... members) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ZipOutputStream zip = new ZipOutputStream(bytes)) {
      for (int i = 0; i < members.length; i += 2) {
        byte[] content = (byte[]) members[i + 1];
        CRC32 crc = new CRC32();
        crc.update(content);
        ZipEntry entry = new ZipEntry((String) members[i]);
        entry.setMethod(method);
        entry.setSize(content.length);
        entry.setCrc(crc.getValue());
        zip.putNextEntry(entry);
        zip.write(content);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return bytes.toByteArray();
  }

  static byte[] bytesOf(Tensor tensor) {
    byte[] bytes = new byte[(int) tensor.byteSize()];
    tensor.bytes().get(bytes);
    return bytes;
  }
}
