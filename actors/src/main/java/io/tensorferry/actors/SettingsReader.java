package io.tensorferry.actors;

import com.typesafe.config.Config;
import com.typesafe.config.ConfigException;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorDevice;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;

/** Reads one section of the configuration, and names the setting in every error. */
final class SettingsReader {
  private static final Duration MAX_DURATION = Duration.ofDays(3650);

  private final Config config;
  private final String prefix;

  SettingsReader(Config config, String prefix) {
    this.config = config;
    this.prefix = prefix;
  }

  int count(String key, int min, int max) {
    return (int) within(key, get(key, config::getLong), min, max);
  }

  /** For a value whose user checks its range. */
  int integer(String key) {
    return count(key, Integer.MIN_VALUE, Integer.MAX_VALUE);
  }

  long bytes(String key, long min, long max) {
    return within(key, get(key, config::getBytes), min, max);
  }

  boolean flag(String key) {
    return get(key, config::getBoolean);
  }

  Duration duration(String key) {
    return duration(key, Duration.ofMillis(1));
  }

  Duration duration(String key, Duration min) {
    Duration value = get(key, config::getDuration);
    if (value.compareTo(min) < 0 || value.compareTo(MAX_DURATION) > 0) {
      throw bad(
          key, "it must be from " + min.toMillis() + " ms to " + MAX_DURATION.toDays() + " days");
    }
    return value;
  }

  String text(String key) {
    return get(key, config::getString);
  }

  List<String> texts(String key) {
    return List.copyOf(get(key, config::getStringList));
  }

  Map<String, String> textMap(String key) {
    Map<String, String> entries = new TreeMap<>();
    get(key, config::getObject)
        .forEach((name, value) -> entries.put(name, String.valueOf(value.unwrapped())));
    return entries;
  }

  /** {@code known} spares a look-up, if it is the one. */
  TensorDevice device(String key, TensorDevice known) {
    String name = text(key);
    try {
      return name.equals(known.name()) ? known : TensorDevice.named(name);
    } catch (IllegalArgumentException e) {
      throw bad(key, String.valueOf(e.getMessage()));
    }
  }

  List<String> choices(String key, List<String> allowed) {
    List<String> values = texts(key);
    if (values.isEmpty() || !allowed.containsAll(values)) {
      throw bad(
          key, "it is " + Text.reason(values.toString()) + ", but must list some of " + allowed);
    }
    return values.stream().distinct().toList();
  }

  <E extends Enum<E>> E choice(String key, Class<E> type) {
    String value = get(key, config::getString);
    List<E> allowed = List.of(type.getEnumConstants());
    return allowed.stream()
        .filter(constant -> constant.name().equalsIgnoreCase(value))
        .findFirst()
        .orElseThrow(
            () ->
                bad(
                    key,
                    "it is "
                        + Text.quote(value)
                        + ", but must be one of "
                        + allowed.toString().toLowerCase(Locale.ROOT)));
  }

  private <T> T get(String key, Function<String, T> getter) {
    try {
      return getter.apply(key);
    } catch (ConfigException e) {
      throw bad(key, String.valueOf(e.getMessage()));
    }
  }

  private long within(String key, long value, long min, long max) {
    if (value < min || value > max) {
      throw bad(key, "it is " + value + ", but must be from " + min + " to " + max);
    }
    return value;
  }

  private IllegalArgumentException bad(String key, String why) {
    return new IllegalArgumentException("bad setting " + prefix + key + ": " + why);
  }
}
