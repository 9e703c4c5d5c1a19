package io.tensorferry.actors.internal.config;

import com.typesafe.config.Config;
import com.typesafe.config.ConfigException;
import com.typesafe.config.ConfigValue;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorDevice;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.regex.Pattern;

/** Reads one section of the configuration, and names the setting in every error. */
public final class SettingsReader {
  private static final Duration MAX_DURATION = Duration.ofDays(3650);
  private static final Pattern NUMBER =
      Pattern.compile("[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?");

  private final Config config;
  private final String prefix;

  public SettingsReader(Config config, String prefix) {
    this.config = config;
    this.prefix = prefix;
  }

  public int count(String key, int min, int max) {
    refuseFraction(key);
    return (int) within(key, get(key, config::getLong), min, max);
  }

  /** For a value whose user checks its range. */
  public int integer(String key) {
    return count(key, Integer.MIN_VALUE, Integer.MAX_VALUE);
  }

  /** A number with no unit is in bytes. */
  public long bytes(String key, long min, long max) {
    refuseFraction(key);
    return within(key, get(key, config::getBytes), min, max);
  }

  public boolean flag(String key) {
    return get(key, config::getBoolean);
  }

  public Duration duration(String key) {
    return duration(key, Duration.ofMillis(1));
  }

  /** Only 0, which is the same in every unit, may be written without one. */
  public Duration duration(String key, Duration min) {
    String number = bareNumber(key).orElse("0");
    if (Double.parseDouble(number) != 0 && !mayBeJavaDuration(config.getValue(key))) {
      throw bad(
          key, number + " has no unit: write " + number + "s for seconds, or " + number + "ms");
    }
    Duration value = get(key, config::getDuration);
    if (value.compareTo(min) < 0 || value.compareTo(MAX_DURATION) > 0) {
      throw bad(
          key, "it must be from " + min.toMillis() + " ms to " + MAX_DURATION.toDays() + " days");
    }
    return value;
  }

  public String text(String key) {
    return get(key, config::getString);
  }

  public List<String> texts(String key) {
    return List.copyOf(get(key, config::getStringList));
  }

  public Map<String, String> textMap(String key) {
    Map<String, String> entries = new TreeMap<>();
    get(key, config::getObject)
        .forEach((name, value) -> entries.put(name, String.valueOf(value.unwrapped())));
    return entries;
  }

  /** {@code known} spares a look-up, if it is the one. */
  public TensorDevice device(String key, TensorDevice known) {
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

  /** The library keeps a {@link Duration} that code put in a map as a long of milliseconds. */
  private static boolean mayBeJavaDuration(ConfigValue value) {
    return value.unwrapped() instanceof Long && value.origin().lineNumber() < 0;
  }

  private Optional<String> bareNumber(String key) {
    return Optional.of(text(key).strip()).filter(NUMBER.asMatchPredicate());
  }

  /** The library would drop the fraction, and so read half of the memory as 0. */
  private void refuseFraction(String key) {
    String number = bareNumber(key).orElse("0");
    if (Double.parseDouble(number) % 1 != 0) {
      throw bad(key, "it is " + number + ", but must be a whole number");
    }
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

  /** The error for a value that its user finds wrong. */
  public IllegalArgumentException bad(String key, String why) {
    return new IllegalArgumentException("bad setting " + prefix + key + ": " + why);
  }
}
