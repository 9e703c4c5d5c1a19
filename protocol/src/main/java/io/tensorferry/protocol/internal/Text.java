package io.tensorferry.protocol.internal;

/** Makes users' and peers' text safe to put in an error, a log or a terminal. */
public final class Text {
  private static final int MAX_NAME_CHARS = 120;

  private Text() {}

  /** A name in quotes. */
  public static String quote(String name) {
    return '"' + printable(name, MAX_NAME_CHARS) + '"';
  }

  /** One line of at most about {@code maxChars}, with control and direction characters escaped. */
  public static String printable(String text, int maxChars) {
    StringBuilder out = new StringBuilder();
    int index = 0;
    while (index < text.length() && out.length() < maxChars) {
      int point = text.codePointAt(index);
      switch (Character.getType(point)) {
        case Character.CONTROL,
            Character.FORMAT,
            Character.SURROGATE,
            Character.LINE_SEPARATOR,
            Character.PARAGRAPH_SEPARATOR ->
            out.append(String.format("\\u%04x", point));
        default -> out.appendCodePoint(point);
      }
      index += Character.charCount(point);
    }
    return index < text.length() ? out + "..." : out.toString();
  }

  /** A reason, cut to what the protocol carries. */
  public static String reason(String text) {
    return printable(text, Limits.MAX_REASON_CHARS);
  }

  /** The size of {@code text} in UTF-8. Refuses half a surrogate pair, which would not survive. */
  public static long utf8Length(String text) {
    int index = 0;
    while (index < text.length() && text.charAt(index) < 0x80) {
      index++;
    }
    long bytes = index;
    while (index < text.length()) {
      int point = text.codePointAt(index);
      if (point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE) {
        throw new IllegalArgumentException(
            quote(text) + " is not valid Unicode: it has half a surrogate pair");
      }
      bytes += point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
      index += Character.charCount(point);
    }
    return bytes;
  }
}
