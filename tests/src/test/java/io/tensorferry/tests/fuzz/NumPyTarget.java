package io.tensorferry.tests.fuzz;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorFile;
import io.tensorferry.tensors.TensorMessage;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/**
 * {@code .npy} and {@code .npz} files, opened by their content. An input that starts with a brace
 * is an {@code .npy} file from its dictionary on, which ends with the first line. Any other is the
 * file itself.
 */
final class NumPyTarget extends FileTarget {
  private static final String FORTRAN =
      "{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 1, 3), } \nabcdefghijkl";
  private static final String SCALAR =
      "{\"shape\":(),u'descr':'<c8','fortran_order':False}\nabcdefgh";

  NumPyTarget() throws IOException {
    super("");
  }

  @Override
  public List<byte[]> seeds() {
    byte[] fortran = FORTRAN.getBytes(ISO_8859_1);
    byte[] scalar = SCALAR.getBytes(ISO_8859_1);
    return List.of(fortran, scalar, toFile(fortran), archive(toFile(fortran), toFile(scalar)));
  }

  @Override
  public boolean accepts(byte[] input) throws IOException {
    byte[] bytes = toFile(input);
    write(bytes);
    boolean readable = false;
    try (TensorFile opened = TensorFile.open(path)) {
      opened.verify();
      readable = opened.unreadable().isEmpty();
      try (TensorMessage message = opened.read(pool)) {
        check(opened, message, bytes);
      }
      return true;
    } catch (IOException e) {
      Fuzzing.require(!readable, "a verified file of tensors can be read");
      return Fuzzing.refused(e);
    } finally {
      Fuzzing.require(pool.bytesInUse() == 0, "no tensor is left open");
    }
  }

  private static void check(TensorFile opened, TensorMessage message, byte[] bytes) {
    Fuzzing.require(message.byteSize() <= 1032L * bytes.length, "no more than deflate can give");
    for (Map.Entry<String, Tensor> entry : message.tensors().entrySet()) {
      Tensor tensor = entry.getValue();
      Fuzzing.require(
          tensor.spec().equals(opened.tensors().get(entry.getKey())), "a tensor is as listed");
      if (opened.format() == TensorFile.Format.NPY) {
        int size = DescriptorTarget.exactBits(tensor.spec()).shiftRight(3).intValueExact();
        int[] surplus = new int[256];
        ByteBuffer read = tensor.bytes();
        for (int i = 0; i < size; i++) {
          surplus[read.get(i) & 0xff]++;
          surplus[bytes[bytes.length - size + i] & 0xff]--;
        }
        for (int count : surplus) {
          Fuzzing.require(count == 0, "a tensor has the file's last bytes, in some order");
        }
      }
    }
  }

  private static byte[] toFile(byte[] input) {
    if (input.length == 0 || input[0] != '{') {
      return input;
    }
    return ByteBuffer.allocate(10 + input.length)
        .put("\u0093NUMPY\1\0".getBytes(ISO_8859_1))
        .putShort(Short.reverseBytes((short) (new String(input, ISO_8859_1).indexOf('\n') + 1)))
        .put(input)
        .array();
  }

  private static byte[] archive(byte[] deflated, byte[] stored) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ZipOutputStream zip = new ZipOutputStream(bytes)) {
      zip.putNextEntry(entry("a.npy", ZipEntry.DEFLATED, deflated));
      zip.write(deflated);
      zip.putNextEntry(entry("b.npy", ZipEntry.STORED, stored));
      zip.write(stored);
    } catch (IOException e) {
      throw new AssertionError(e);
    }
    return bytes.toByteArray();
  }

  private static ZipEntry entry(String name, int method, byte[] content) {
    CRC32 crc = new CRC32();
    crc.update(content);
    ZipEntry entry = new ZipEntry(name);
    entry.setTime(0);
    entry.setMethod(method);
    entry.setSize(content.length);
    entry.setCrc(crc.getValue());
    return entry;
  }
}
