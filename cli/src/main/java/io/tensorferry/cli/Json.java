package io.tensorferry.cli;

import static java.util.stream.Collectors.joining;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** JSON in printable ASCII, so that neither the locale nor a terminal changes its meaning. */
final class Json {
  private Json() {}

  /** An object of keys and values in turn, which keeps their order. */
  static Map<String, Object> object(Object... keysAndValues) {
    Map<String, Object> object = new LinkedHashMap<>();
    for (int i = 0; i < keysAndValues.length; i += 2) {
      object.put((String) keysAndValues[i], keysAndValues[i + 1]);
    }
    return object;
  }

  /** One line for a map, a list, a number, a boolean or a string. */
  static String of(Object value) {
    if (value instanceof Map<?, ?> map) {
      return "{" + members(map) + "}";
    }
    if (value instanceof List<?> list) {
      return list.stream().map(Json::of).collect(joining(", ", "[", "]"));
    }
    return value instanceof String text ? quote(text) : value.toString();
  }

  /** An object without its braces. */
  static String members(Map<?, ?> object) {
    return object.entrySet().stream()
        .map(entry -> of(entry.getKey()) + ": " + of(entry.getValue()))
        .collect(joining(", "));
  }

  /**
   * Prints an object on standard output. A value may be any {@link Iterable}, whose elements get a
   * line each and are never all in memory.
   */
  static void print(Map<String, Object> object) {
    String separator = "{";
    for (Map.Entry<String, Object> entry : object.entrySet()) {
      System.out.print(separator + quote(entry.getKey()) + ": ");
      if (entry.getValue() instanceof Iterable<?> elements) {
        System.out.print("[");
        String before = "\n  ";
        for (Object element : elements) {
          System.out.print(before + of(element));
          before = ",\n  ";
        }
        System.out.print("]");
      } else {
        System.out.print(of(entry.getValue()));
      }
      separator = ",\n ";
    }
    System.out.println("}");
  }

  private static String quote(String text) {
    StringBuilder quoted = new StringBuilder("\"");
    for (int i = 0; i < text.length(); i++) {
      char c = text.charAt(i);
      if (c < ' ' || c > '~') {
        quoted.append(String.format("\\u%04x", (int) c));
      } else {
        quoted.append(c == '"' || c == '\\' ? "\\" : "").append(c);
      }
    }
    return quoted.append('"').toString();
  }
}
