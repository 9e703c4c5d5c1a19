package io.tensorferry.tensors.internal.format;

import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import java.util.stream.LongStream;

/**
 * The Python literal in an {@code .npy} header, such as {@code {'descr': '<f4', 'fortran_order':
 * False, 'shape': (2L, 3L), }}. Nothing is evaluated.
 */
final class NpyDictionary {
  private static final int MAX_NESTING = 64;

  private final String text;
  private int at;
  private NpyType type = NpyType.records("");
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

  NpyType type() {
    return type;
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
        case "descr" -> type = readType(0);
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

  private NpyType readType(int depth) throws IOException {
    if (depth == MAX_NESTING) {
      throw invalid("is nested over " + MAX_NESTING + " deep");
    }
    skipSpace();
    int start = at;
    if (comesNext("[") || comesNext("{")) {
      skipFields();
      return NpyType.records(text.substring(start, at));
    }
    if (!accept("(")) {
      return NpyType.of(readString());
    }
    // A type, and the shape of the array that each element is. NumPy loads only arrays of one.
    NpyType element = readType(depth + 1);
    expect(",");
    long[] counts = comesNext("(") ? readShape() : new long[] {readDimension()};
    var unused = accept(",");
    expect(")");
    return Arrays.stream(counts).allMatch(count -> count == 1)
        ? element
        : NpyType.records(text.substring(start, at));
  }

  private void skipFields() throws IOException {
    int depth = 0;
    do {
      if (comesNext("'") || comesNext("\"")) {
        var unused = readString();
      } else if (at == text.length()) {
        throw unexpected("the end of its fields");
      } else {
        char next = text.charAt(at++);
        depth += "[({".indexOf(next) >= 0 ? 1 : "])}".indexOf(next) >= 0 ? -1 : 0;
      }
    } while (depth > 0);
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
    int end = comesNext("'") || comesNext("\"") ? at + 1 : text.length();
    while (end < text.length() && text.charAt(end) != text.charAt(at)) {
      end += text.charAt(end) == '\\' ? 2 : 1;
    }
    if (end >= text.length()) {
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
