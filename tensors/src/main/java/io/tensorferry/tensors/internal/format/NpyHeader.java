package io.tensorferry.tensors.internal.format;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * What precedes the elements in an {@code .npy} file: the magic, a version, a length, and a Python
 * dictionary of that length. {@code byteSize} counts all four.
 *
 * @param problem why no tensor can hold the array, or null; the spec is then that of its bytes
 */
record NpyHeader(TensorSpec spec, ElementOrder order, int byteSize, @Nullable String problem) {
  static final String FORMAT = ".npy";
  static final String SUFFIX = ".npy";
  static final String MAGIC = "\u0093NUMPY";

  private static final int MAX_DICTIONARY_BYTES = 1 << 20;
  private static final int ALIGNMENT = 64;

  static boolean hasSuffix(String name) {
    return name.regionMatches(true, name.length() - SUFFIX.length(), SUFFIX, 0, SUFFIX.length());
  }

  /** An array is named after its file, or after its member of an archive. */
  static String arrayName(String fileName) {
    return hasSuffix(fileName)
        ? fileName.substring(0, fileName.length() - SUFFIX.length())
        : fileName;
  }

  /** Reads the header of a file of {@code fileBytes}, and checks that it accounts for them all. */
  static NpyHeader read(InputStream file, long fileBytes) throws IOException {
    String magic = new String(file.readNBytes(MAGIC.length()), ISO_8859_1);
    if (!MAGIC.startsWith(magic)) {
      throw FileErrors.invalid(FORMAT, "it does not start with \\x93NUMPY");
    }
    byte[] version = take(file, 2);
    if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
      throw FileErrors.invalid(
          FORMAT, "its version is " + version[0] + "." + version[1] + ", not 1.0, 2.0 or 3.0");
    }
    int lengthBytes = version[0] == 1 ? Short.BYTES : Integer.BYTES;
    long length =
        ByteBuffer.wrap(Arrays.copyOf(take(file, lengthBytes), Long.BYTES))
            .order(ByteOrder.LITTLE_ENDIAN)
            .getLong();
    if (length > MAX_DICTIONARY_BYTES) {
      throw FileErrors.invalid(
          FORMAT,
          "its header claims " + length + " bytes, above the limit of " + MAX_DICTIONARY_BYTES);
    }
    // Version 3 has UTF-8, but only the field names of a structured array go beyond ASCII.
    NpyDictionary dictionary =
        NpyDictionary.parse(new String(take(file, (int) length), ISO_8859_1));
    int headerBytes = MAGIC.length() + version.length + lengthBytes + (int) length;
    long dataBytes = fileBytes - headerBytes;
    NpyType type = dictionary.type();
    DType dtype = type.dtype();
    if (dtype == null) {
      String problem = type.problem(Arrays.toString(dictionary.shape()));
      return new NpyHeader(
          specOf(DType.U8, dataBytes), ElementOrder.OF_TENSORS, headerBytes, problem);
    }
    ElementOrder order = new ElementOrder(type.bigEndian(), dictionary.fortranOrder());
    NpyHeader header = new NpyHeader(specOf(dtype, dictionary.shape()), order, headerBytes, null);
    header.checkDataBytes(dataBytes);
    return header;
  }

  /** The version 1.0 header of a little-endian array in C order. */
  static byte[] encode(TensorSpec spec) {
    String dictionary =
        "{'descr': '"
            + NpyType.descrOf(spec.dtype())
            + "', 'fortran_order': False, 'shape': ("
            + Arrays.stream(spec.shape()).mapToObj(Long::toString).collect(Collectors.joining(", "))
            + (spec.rank() == 1 ? ",), }" : "), }");
    String start = MAGIC + "\1\0";
    int unpadded = start.length() + Short.BYTES + dictionary.length() + 1;
    String padded = dictionary + " ".repeat(Math.floorMod(-unpadded, ALIGNMENT)) + "\n";
    return ByteBuffer.allocate(start.length() + Short.BYTES + padded.length())
        .order(ByteOrder.LITTLE_ENDIAN)
        .put(start.getBytes(ISO_8859_1))
        .putShort((short) padded.length())
        .put(padded.getBytes(ISO_8859_1))
        .array();
  }

  private void checkDataBytes(long dataBytes) throws IOException {
    if (dataBytes < spec.byteSize()) {
      throw FileErrors.truncated(
          FORMAT, spec + " needs " + spec.byteSize() + " bytes and has " + dataBytes);
    }
    if (dataBytes > spec.byteSize()) {
      throw new IOException(
          "an .npy file with "
              + (dataBytes - spec.byteSize())
              + " bytes after its array: save it again, with `numpy.savez` if it has several");
    }
  }

  private static TensorSpec specOf(DType dtype, long... shape) throws IOException {
    try {
      return TensorSpec.of(dtype, shape);
    } catch (IllegalArgumentException e) {
      throw FileErrors.invalid(FORMAT, String.valueOf(e.getMessage()));
    }
  }

  private static byte[] take(InputStream file, int count) throws IOException {
    byte[] bytes = file.readNBytes(count);
    if (bytes.length < count) {
      throw FileErrors.truncated(FORMAT, "it ends within its header");
    }
    return bytes;
  }
}
