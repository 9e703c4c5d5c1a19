package io.tensorferry.tensors;

import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.util.HashSet;
import java.util.Set;
import java.util.stream.LongStream;

/**
 * The Python literal in an {@code .npy} header, such as {@code {'descr': '<f4', 'fortran_order':
 * False, 'shape': (2L, 3L), }}. Nothing is evaluated, and nothing in it may nest.
 */
final class NpyDictionary {
  private final String text;
  private int at;
  private String descr = "";
  private boolean fortranOrder;
  private long[] shape = {};

  private NpyDictionary(String text) {
    this.text = text;
  }

  static NpyDictionary parse(String text) throws IOException {
    NpyDictionary dictionary = new NpyDictionary(text);
    dictionary.readEntries();
    return dictionary;
  }

  String descr() {
    return descr;
  }

  boolean fortranOrder() {
    return fortranOrder;
  }

  long[] shape() {
    return shape;
  }

  private void readEntries() throws IOException {
    Set<String> keys = new HashSet<>();
    expect("{");
    while (!accept("}")) {
      String key = readString();
      if (!keys.add(key)) {
        throw invalid("has the key " + Text.quote(key) + " twice");
      }
      expect(":");
      switch (key) {
        case "descr" -> descr = readDescr();
        case "fortran_order" -> fortranOrder = readBoolean();
        case "shape" -> shape = readShape();
        default -> throw invalid("has the unknown key " + Text.quote(key));
      }
      if (!comesNext("}")) {
        expect(",");
      }
    }
    if (keys.size() < 3) {
      throw invalid("needs descr, fortran_order and shape");
    }
    skipSpace();
    if (at < text.length()) {
      throw unexpected("its end");
    }
  }

  private String readDescr() throws IOException {
    if (comesNext("[") || comesNext("(") || comesNext("{")) {
      throw new IOException(
          "a structured NumPy array, whose records no tensor can hold: save each field as an"
              + " array, with `numpy.savez(OUT, **{n: a[n] for n in a.dtype.names})`");
    }
    return readString();
  }

  private boolean readBoolean() throws IOException {
    if (accept("True")) {
      return true;
    }
    expect("False");
    return false;
  }

  private long[] readShape() throws IOException {
    LongStream.Builder dimensions = LongStream.builder();
    expect("(");
    for (int rank = 0; !accept(")"); rank++) {
      if (rank == Limits.MAX_RANK) {
        throw invalid("has more than " + Limits.MAX_RANK + " dimensions");
      }
      dimensions.add(readDimension());
      if (!comesNext(")")) {
        expect(",");
      }
    }
    return dimensions.build().toArray();
  }

  private long readDimension() throws IOException {
    int end = at;
    while (end < text.length() && text.charAt(end) >= '0' && text.charAt(end) <= '9') {
      end++;
    }
    try {
      long dimension = Long.parseLong(text, at, end, 10);
      // Python 2 marks a long integer.
      at = text.startsWith("L", end) ? end + 1 : end;
      return dimension;
    } catch (NumberFormatException e) {
      throw unexpected("a dimension from 0 to 2^63 - 1");
    }
  }

  private String readString() throws IOException {
    // Python 2 marks a Unicode string.
    var unused = accept("u");
    int end = comesNext("'") || comesNext("\"") ? text.indexOf(text.charAt(at), at + 1) : -1;
    if (end < 0) {
      throw unexpected("a string");
    }
    String string = text.substring(at + 1, end);
    at = end + 1;
    return string;
  }

  private void expect(String token) throws IOException {
    if (!accept(token)) {
      throw unexpected("`" + token + "`");
    }
  }

  private boolean accept(String token) {
    boolean found = comesNext(token);
    at += found ? token.length() : 0;
    return found;
  }

  private boolean comesNext(String token) {
    skipSpace();
    return text.startsWith(token, at);
  }

  private void skipSpace() {
    while (at < text.length() && " \t\r\n".indexOf(text.charAt(at)) >= 0) {
      at++;
    }
  }

  private IOException unexpected(String wanted) {
    String found = text.substring(at, Math.min(text.length(), at + 24)).strip();
    return invalid("has " + Text.quote(found) + " in place of " + wanted);
  }

  private static IOException invalid(String problem) {
    return FileErrors.invalid(NpyHeader.FORMAT, "its header " + problem);
  }
}
