package io.tensorferry.tensors.internal.format;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.internal.Text;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * What {@code numpy.dtype} makes of a header's {@code descr}, in NumPy 1 or 2 on 64-bit Linux.
 *
 * @param code the {@code descr} less its byte order
 * @param dtype null if no tensor has that type
 */
record NpyType(String descr, String code, @Nullable DType dtype, boolean bigEndian) {
  /** Each type's spellings. We write the first. */
  private static final Map<DType, String> SPELLINGS =
      Map.ofEntries(
          Map.entry(DType.BOOL, "b1 ? bool bool_ bool8"),
          Map.entry(DType.U8, "u1 B uint8 ubyte"),
          Map.entry(DType.I8, "i1 b int8 byte"),
          Map.entry(DType.U16, "u2 H uint16 ushort"),
          Map.entry(DType.I16, "i2 h int16 short"),
          Map.entry(DType.U32, "u4 I uint32 uintc"),
          Map.entry(DType.I32, "i4 i int32 intc"),
          Map.entry(DType.U64, "u8 L N P Q uint64 uint ulong ulonglong uintp uint0"),
          Map.entry(DType.I64, "i8 l n p q int64 int int_ long longlong intp int0"),
          Map.entry(DType.F16, "f2 e float16 half"),
          Map.entry(DType.F32, "f4 f float32 single"),
          Map.entry(DType.F64, "f8 d float64 float float_ double"),
          Map.entry(DType.C64, "c8 F complex64 csingle singlecomplex"),
          Map.entry(DType.C128, "c16 D complex128 complex complex_ cdouble cfloat"));

  private static final Map<String, DType> DTYPES = bySpelling();

  /** A byte order on either side of a repeat count of one, the type, and NumPy 1's last comma. */
  private static final Pattern FORM =
      Pattern.compile(
          "(?s)([<>|=]?) *+(?:\\(?(?: *+1 *+[,)]|\\))*+(?:1(?!\\d))? *+)([<>|=]?)([^,]*+)(?:, *+)?");

  /** A kind and a size, which NumPy reads with {@code strtol}. */
  private static final Pattern SIZED = Pattern.compile("^([biufc])\\s*+\\+?0*+(?=[1-9])");

  static NpyType of(String descr) {
    Matcher parts = FORM.matcher(descr);
    if (!parts.matches()) {
      return records(descr);
    }
    String code = SIZED.matcher(parts.group(3).stripTrailing()).replaceFirst("$1");
    return new NpyType(
        descr, code, DTYPES.get(code), (parts.group(1) + parts.group(2)).contains(">"));
  }

  /** A type with fields, or with an array for each element. */
  static NpyType records(String descr) {
    return new NpyType(descr, "[", null, false);
  }

  /** The {@code descr} of little-endian elements. */
  static String descrOf(DType dtype) {
    String spellings = SPELLINGS.get(dtype);
    if (spellings == null) {
      throw new IllegalArgumentException("NumPy has no " + dtype + ": write a safetensors file");
    }
    return (dtype.bits() == Byte.SIZE ? "|" : "<") + spellings.split(" ", 2)[0];
  }

  /** Why no tensor holds an array of this type, and what to do. */
  String problem(String shape) {
    String array = "(dtype " + Text.quote(descr) + ", shape " + shape + ")";
    String kind =
        code.matches("(?s)(str|bytes|unicode).*")
            ? "U"
            : code.startsWith("object") ? "O" : code + " ";
    return switch (kind.charAt(0)) {
      case '[' ->
          "a structured NumPy array "
              + array
              + ", whose records no tensor can hold: save each field as an array, with"
              + " `numpy.savez(OUT, **{n: a[n] for n in a.dtype.names})`";
      case 'O' ->
          "a NumPy array of pickled Python objects "
              + array
              + ", which is never unpickled: save numbers instead, as with `a.astype('float32')`";
      case 'U', 'S', 'a' ->
          "a NumPy array of strings "
              + array
              + ", which no tensor can hold: leave it out, or save its bytes as uint8";
      case 'M', 'm' ->
          "a NumPy array of dates or durations "
              + array
              + ", which no tensor can hold: save `a.astype('int64')`";
      case 'V' ->
          "a NumPy array of raw bytes "
              + array
              + ", as bfloat16 and float8 become in this format: save it as safetensors";
      default ->
          "a NumPy array of a type that no tensor has "
              + array
              + ": convert it, as with `a.astype('float64')`";
    };
  }

  private static Map<String, DType> bySpelling() {
    Map<String, DType> dtypes = new HashMap<>();
    SPELLINGS.forEach(
        (dtype, spellings) ->
            Pattern.compile(" ").splitAsStream(spellings).forEach(each -> dtypes.put(each, dtype)));
    return dtypes;
  }
}
