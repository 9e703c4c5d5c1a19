package io.tensorferry.protocol.internal;

import static java.util.Objects.requireNonNull;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** A decoded CBOR map, read with checks. Fields that nobody asks for are ignored. */
final class Fields {
  private final Map<?, ?> map;

  Fields(Object value) {
    map = as(Map.class, value, "message");
  }

  long number(String name, long min, long max) {
    long value = as(Long.class, map.get(name), name);
    if (value < min || value > max) {
      throw new ProtocolException(
          "the handshake field \""
              + name
              + "\" is "
              + value
              + ", outside the limits of "
              + min
              + " to "
              + max);
    }
    return value;
  }

  int integer(String name, int min, int max) {
    return (int) number(name, min, max);
  }

  /** An optional number, of which anything above {@code most} means the same. */
  long limit(String name, long most) {
    return map.containsKey(name) ? Math.min(most, number(name, 0, Long.MAX_VALUE)) : most;
  }

  Fields optionalFields(String name) {
    return map.containsKey(name) ? fields(name) : new Fields(Map.of());
  }

  boolean flag(String name) {
    return as(Boolean.class, optional(name, false), name);
  }

  /** Optional text that is only ever shown, so it is made printable. */
  String label(String name) {
    return Text.reason(as(String.class, optional(name, ""), name));
  }

  byte[] bytes(String name, int length) {
    byte[] value = as(byte[].class, optional(name, new byte[0]), name);
    return value.length == 0 ? value : requiredBytes(name, length);
  }

  byte[] requiredBytes(String name, int length) {
    byte[] value = as(byte[].class, map.get(name), name);
    if (value.length != length) {
      throw new ProtocolException(
          "the handshake field \"" + name + "\" is not " + length + " bytes long");
    }
    return value;
  }

  Fields fields(String name) {
    return new Fields(as(Map.class, map.get(name), name));
  }

  List<String> labels(String name) {
    List<String> labels = list(name, item -> Text.reason(as(String.class, item, name)));
    checkEntries(name, labels.size());
    return labels;
  }

  <T> List<T> list(String name, Function<Object, T> reader) {
    List<?> items = as(List.class, optional(name, List.of()), name);
    return items.stream().map(reader).toList();
  }

  Map<String, String> texts(String name) {
    Map<?, ?> entries = as(Map.class, optional(name, Map.of()), name);
    checkEntries(name, entries.size());
    Map<String, String> texts = new LinkedHashMap<>();
    entries.forEach((key, value) -> texts.put((String) key, as(String.class, value, name)));
    return Collections.unmodifiableMap(texts);
  }

  private static void checkEntries(String name, int count) {
    if (count > Limits.MAX_HELLO_ENTRIES) {
      throw new ProtocolException(
          "the handshake field \""
              + name
              + "\" is above the limit of "
              + Limits.MAX_HELLO_ENTRIES
              + " entries");
    }
  }

  private Object optional(String name, Object otherwise) {
    Object value = map.get(name);
    return value == null ? otherwise : value;
  }

  private static <T> T as(Class<T> type, @Nullable Object value, String name) {
    if (!type.isInstance(value)) {
      throw new ProtocolException(
          "the handshake field \"" + name + "\" is missing or of the wrong type");
    }
    return type.cast(requireNonNull(value));
  }
}
