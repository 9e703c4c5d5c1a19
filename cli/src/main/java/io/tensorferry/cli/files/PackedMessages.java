package io.tensorferry.cli.files;

import java.util.HashMap;
import java.util.Map;

/**
 * The text of a {@code packed} message, which stands for a run of messages without tensors. A NUL
 * ends each key and each value, and an empty key ends a message.
 */
final class PackedMessages {
  static final int MAX_CHARS = 1 << 20;

  private final String text;
  private int position;

  PackedMessages(String text) {
    if (text.length() > MAX_CHARS) {
      throw FileProtocol.violation("packed messages have over " + MAX_CHARS + " characters");
    }
    this.text = text;
  }

  static void append(StringBuilder text, String type, String... keysAndValues) {
    text.append(FileProtocol.TYPE).append('\0').append(type).append('\0');
    for (String word : keysAndValues) {
      text.append(word).append('\0');
    }
    text.append('\0');
  }

  boolean hasNext() {
    return position < text.length();
  }

  Map<String, String> next() {
    Map<String, String> fields = new HashMap<>();
    for (String key = word(); !key.isEmpty(); key = word()) {
      fields.put(key, word());
    }
    return fields;
  }

  private String word() {
    int start = position;
    int end = text.indexOf('\0', start);
    if (end < 0) {
      throw FileProtocol.violation("a packed message is cut short");
    }
    position = end + 1;
    return text.substring(start, end);
  }
}
