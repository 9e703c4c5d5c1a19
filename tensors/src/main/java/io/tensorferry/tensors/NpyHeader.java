package io.tensorferry.tensors;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * What precedes the elements in an {@code .npy} file: the magic, a version, a length, and a Python
 * dictionary of that length. {@code byteSize} counts all four.
 */
record NpyHeader(TensorSpec spec, ElementOrder order, int byteSize) {
  static final String FORMAT = ".npy";
  static final String SUFFIX = ".npy";
  static final String MAGIC = "\u0093NUMPY";

  private static final int MAX_DICTIONARY_BYTES = 1 << 20;
  private static final int ALIGNMENT = 64;

  private static final Map<String, DType> DTYPES =
      Map.ofEntries(
          Map.entry("b1", DType.BOOL),
          Map.entry("u1", DType.U8),
          Map.entry("i1", DType.I8),
          Map.entry("u2", DType.U16),
          Map.entry("i2", DType.I16),
          Map.entry("u4", DType.U32),
          Map.entry("i4", DType.I32),
          Map.entry("u8", DType.U64),
          Map.entry("i8", DType.I64),
          Map.entry("f2", DType.F16),
          Map.entry("f4", DType.F32),
          Map.entry("f8", DType.F64),
          Map.entry("c8", DType.C64),
          Map.entry("c16", DType.C128));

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
    NpyHeader header =
        new NpyHeader(
            specOf(dictionary),
            new ElementOrder(dictionary.descr().startsWith(">"), dictionary.fortranOrder()),
            MAGIC.length() + version.length + lengthBytes + (int) length);
    header.checkDataBytes(fileBytes - header.byteSize);
    return header;
  }

  /** The version 1.0 header of a little-endian array in C order. */
  static byte[] encode(TensorSpec spec) {
    String code =
        DTYPES.entrySet().stream()
            .filter(entry -> entry.getValue() == spec.dtype())
            .map(Map.Entry::getKey)
            .findAny()
            .orElseThrow(
                () ->
                    new IllegalArgumentException(
                        "NumPy has no " + spec.dtype() + ": write a safetensors file"));
    String dictionary =
        "{'descr': '"
            + (spec.dtype().bits() == Byte.SIZE ? '|' : '<')
            + code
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

  private static TensorSpec specOf(NpyDictionary dictionary) throws IOException {
    String descr = dictionary.descr();
    String code =
        !descr.isEmpty() && "<>|=".indexOf(descr.charAt(0)) >= 0 ? descr.substring(1) : descr;
    DType dtype = code.equals("?") ? DType.BOOL : DTYPES.get(code);
    if (dtype == null) {
      throw new IOException(unsupported(code, "(dtype " + Text.quote(descr) + ")"));
    }
    try {
      return TensorSpec.of(dtype, dictionary.shape());
    } catch (IllegalArgumentException e) {
      throw FileErrors.invalid(FORMAT, String.valueOf(e.getMessage()));
    }
  }

  private static String unsupported(String code, String dtype) {
    return switch (code.isEmpty() ? ' ' : code.charAt(0)) {
      case 'O' ->
          "a NumPy array of pickled Python objects "
              + dtype
              + ", which is never unpickled: save numbers instead, as with `a.astype('float32')`";
      case 'U', 'S', 'a' ->
          "a NumPy array of strings "
              + dtype
              + ", which no tensor can hold: leave it out, or save its bytes as uint8";
      case 'M', 'm' ->
          "a NumPy array of dates or durations "
              + dtype
              + ", which no tensor can hold: save `a.astype('int64')`";
      case 'V' ->
          "a NumPy array of raw bytes "
              + dtype
              + ", as bfloat16 and float8 become in this format: save it as safetensors";
      default ->
          "a NumPy array of a type that no tensor has "
              + dtype
              + ": convert it, as with `a.astype('float64')`";
    };
  }

  private static byte[] take(InputStream file, int count) throws IOException {
    byte[] bytes = file.readNBytes(count);
    if (bytes.length < count) {
      throw FileErrors.truncated(FORMAT, "it ends within its header");
    }
    return bytes;
  }
}
