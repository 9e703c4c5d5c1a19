package io.tensorferry.actors.internal;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import com.typesafe.config.ConfigList;
import com.typesafe.config.ConfigObject;
import com.typesafe.config.ConfigOrigin;
import com.typesafe.config.ConfigParseOptions;
import com.typesafe.config.ConfigUtil;
import com.typesafe.config.ConfigValue;
import io.tensorferry.protocol.internal.Text;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Refuses a setting that does not exist, and suggests the one that was meant. Thread-safe. */
public final class SettingNames {
  private static final String ROOT = "tensorferry";
  private static final List<String> CHANNEL = List.of("channel");
  private static final int MAX_REPORTED = 5;
  private static final int MAX_PATH_CHARS = 200;

  /** Builds pass these as system properties: Maven's version of the library, and our tests'. */
  private static final Set<String> LEFT_ALONE = Set.of("version", "test");

  // The build's copy of our reference.conf. The merged one would vouch for a name that a system
  // property or another library's file has misspelt.
  private static final ConfigObject KNOWN =
      ConfigFactory.parseResources(
              SettingNames.class,
              "reference.conf",
              ConfigParseOptions.defaults().setAllowMissing(false))
          .getObject(ROOT);

  private final List<String> problems = new ArrayList<>();
  private final Function<List<String>, String> display;

  private SettingNames(Function<List<String>, String> display) {
    this.display = display;
  }

  /** Checks an actor system's resolved configuration. Throws {@link IllegalArgumentException}. */
  public static void check(Config config) {
    SettingNames names = new SettingNames(SettingNames::fullName);
    for (String key : new TreeSet<>(config.root().keySet())) {
      ConfigValue value = valueOf(config.root(), key);
      if (key.equals(ROOT)) {
        names.walk(List.of(), value, KNOWN);
      } else if (key.startsWith(ROOT + ".")) {
        names.report(ConfigUtil.joinPath(key), value, "write its name without quotes");
      } else if (key.equals("akka") && value instanceof ConfigObject akka) {
        names.checkStray("akka." + ROOT, akka.get(ROOT));
      } else if (!key.startsWith(ROOT) && Spelling.distance(key, ROOT) <= 1) {
        // One such as "tensorferry2" is a user's own section, perhaps of overrides.
        names.checkStray(ConfigUtil.joinPath(key), value);
      }
    }
    names.throwIfAny();
  }

  /** Like {@link #check}, for settings that are named without {@code tensorferry.channel}. */
  public static void checkOverrides(Config overrides) {
    SettingNames names = new SettingNames(SettingNames::overrideName);
    names.walk(CHANNEL, overrides.root(), valueOf(KNOWN, CHANNEL.get(0)));
    names.throwIfAny();
  }

  private void walk(List<String> path, ConfigValue given, ConfigValue known) {
    if (!(given instanceof ConfigObject object)) {
      if (known instanceof ConfigObject section) {
        report(display.apply(path), given, "it is a section" + contentsOf(section));
      }
      return;
    }
    for (String key : new TreeSet<>(object.keySet())) {
      if (known instanceof ConfigObject section && section.containsKey(key)) {
        walk(append(path, key), valueOf(object, key), valueOf(section, key));
      } else if (!takesFreely(path, known, key)) {
        reportUnknown(append(path, key), valueOf(object, key), path.size(), known);
      }
    }
  }

  private static boolean takesFreely(List<String> path, ConfigValue known, String key) {
    // System properties spell a list as `name.0`, and an empty section has keys of the user's own.
    return (path.isEmpty() && LEFT_ALONE.contains(key))
        || (known instanceof ConfigList && key.matches("[0-9]+"))
        || (known instanceof ConfigObject section && section.isEmpty());
  }

  /** The first {@code knownKeys} of the path lead to {@code parent}. */
  private void reportUnknown(
      List<String> path, ConfigValue given, int knownKeys, ConfigValue parent) {
    if (given instanceof ConfigObject object && !object.isEmpty()) {
      for (String key : new TreeSet<>(object.keySet())) {
        reportUnknown(append(path, key), valueOf(object, key), knownKeys, parent);
      }
      return;
    }
    String holder = fullName(path.subList(0, knownKeys));
    String advice =
        parent instanceof ConfigObject section
            ? holder + " is a section" + contentsOf(section)
            : holder + " takes a value, and has no settings under it";
    // One with more problems than can be shown fails just the same, and sooner.
    for (int keys = path.size(); keys > knownKeys && problems.size() < MAX_REPORTED; keys--) {
      List<List<String>> meant = Spelling.nearest(path.subList(0, keys), paths(List.of(), KNOWN));
      if (!meant.isEmpty()) {
        advice = "did you mean " + meant.stream().map(display).collect(joining(" or ")) + "?";
        break;
      }
    }
    report(display.apply(path), given, advice);
  }

  private void checkStray(String name, @Nullable ConfigValue value) {
    if (value instanceof ConfigObject stray
        && stray.keySet().stream().anyMatch(KNOWN::containsKey)) {
      report(name, value, "did you mean " + ROOT + "?");
    }
  }

  /** Never shows the value, which may be a secret under a wrong name. */
  private void report(String name, ConfigValue value, String advice) {
    ConfigOrigin origin = value.origin();
    boolean placed = origin.url() != null || origin.description().equals("system properties");
    problems.add(
        "unknown setting "
            + Text.printable(name, MAX_PATH_CHARS)
            + (placed ? " (" + Text.printable(origin.description(), MAX_PATH_CHARS) + ")" : "")
            + ": "
            + advice);
  }

  private void throwIfAny() {
    if (!problems.isEmpty()) {
      int more = problems.size() - MAX_REPORTED;
      throw new IllegalArgumentException(
          problems.stream().limit(MAX_REPORTED).collect(joining("; ")).replace("?;", "?")
              + (more > 0 ? "; and " + more + " more" : ""));
    }
  }

  private static List<List<String>> paths(List<String> path, ConfigObject section) {
    List<List<String>> paths = new ArrayList<>();
    for (String key : namesIn(section)) {
      paths.add(append(path, key));
      if (section.get(key) instanceof ConfigObject inner) {
        paths.addAll(paths(append(path, key), inner));
      }
    }
    return paths;
  }

  private static List<String> namesIn(ConfigObject section) {
    return section.keySet().stream().filter(key -> !key.equals("internal")).sorted().toList();
  }

  private static String contentsOf(ConfigObject section) {
    return section.isEmpty() ? "" : " with " + String.join(", ", namesIn(section));
  }

  private static String fullName(List<String> path) {
    return path.isEmpty() ? ROOT : ROOT + "." + ConfigUtil.joinPath(path);
  }

  private static String overrideName(List<String> path) {
    return path.size() > 1 && path.subList(0, 1).equals(CHANNEL)
        ? ConfigUtil.joinPath(path.subList(1, path.size()))
        : fullName(path) + " in the actor system's configuration";
  }

  private static ConfigValue valueOf(ConfigObject object, String key) {
    return requireNonNull(object.get(key));
  }

  private static List<String> append(List<String> path, String key) {
    return Stream.concat(path.stream(), Stream.of(key)).toList();
  }
}
