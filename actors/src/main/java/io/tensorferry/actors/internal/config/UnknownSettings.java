package io.tensorferry.actors.internal.config;

import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import com.typesafe.config.ConfigList;
import com.typesafe.config.ConfigObject;
import com.typesafe.config.ConfigOrigin;
import com.typesafe.config.ConfigParseOptions;
import com.typesafe.config.ConfigUtil;
import com.typesafe.config.ConfigValue;
import io.tensorferry.protocol.internal.Text;
import java.util.List;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Refuses a setting that does not exist, with an {@link IllegalArgumentException}. Thread-safe. */
public final class UnknownSettings {
  private static final String ROOT = "tensorferry";
  private static final int MAX_REPORTED = 5;
  private static final int MAX_PATH_CHARS = 200;

  /** Builds pass these as system properties: Maven's version of the library, and our tests'. */
  private static final Set<String> LEFT_ALONE = Set.of(ROOT + ".version", ROOT + ".test");

  // The build's copy of our reference.conf. The merged one would vouch for a name that a system
  // property or another library's file has misspelt.
  private static final Config KNOWN =
      ConfigFactory.parseResources(
              UnknownSettings.class,
              "reference.conf",
              ConfigParseOptions.defaults().setAllowMissing(false))
          .withOnlyPath(ROOT);

  private UnknownSettings() {}

  /** Checks an actor system's resolved configuration. */
  public static void refuse(Config config) {
    // Also ours: a section pasted inside Akka's braces or in another case, and a quoted path.
    Config ours = config.withOnlyPath("akka." + ROOT);
    for (String key : config.root().keySet()) {
      if (key.equalsIgnoreCase(ROOT) || key.startsWith(ROOT + ".")) {
        ours = ours.withFallback(config.root().withOnlyKey(key));
      }
    }
    refuse(ours, KNOWN, "the settings that exist are in Tensorferry's reference.conf");
  }

  /** Checks resolved settings that are named without {@code tensorferry.channel}. */
  public static void refuseInOverrides(Config overrides) {
    refuse(
        overrides,
        KNOWN.getConfig(ROOT + ".channel"),
        "overrides are the settings under tensorferry.channel, named without that prefix");
  }

  private static void refuse(Config given, Config known, String remedy) {
    List<String> unknown = unknownIn("", given.root(), known.root()).toList();
    if (!unknown.isEmpty()) {
      int shown = Math.min(unknown.size(), MAX_REPORTED);
      throw new IllegalArgumentException(
          "unknown setting "
              + String.join(", ", unknown.subList(0, shown))
              + (unknown.size() > shown ? " and " + (unknown.size() - shown) + " more" : "")
              + ": "
              + remedy);
    }
  }

  private static Stream<String> unknownIn(
      String path, ConfigValue given, @Nullable ConfigValue known) {
    if (LEFT_ALONE.contains(path)) {
      return Stream.empty();
    }
    if (!(given instanceof ConfigObject object) || (known == null && object.isEmpty())) {
      return known == null || known instanceof ConfigObject
          ? Stream.of(describe(path, given.origin()))
          : Stream.empty();
    }
    return new TreeMap<>(object)
        .entrySet().stream()
            .filter(entry -> !takesFreely(known, entry.getKey()))
            .flatMap(
                entry ->
                    unknownIn(
                        (path.isEmpty() ? "" : path + ".") + ConfigUtil.joinPath(entry.getKey()),
                        entry.getValue(),
                        known instanceof ConfigObject section
                            ? section.get(entry.getKey())
                            : null));
  }

  /** System properties spell a list as `name.0`, and an empty section has the user's own keys. */
  private static boolean takesFreely(@Nullable ConfigValue known, String key) {
    return (known instanceof ConfigList && key.matches("[0-9]+"))
        || (known instanceof ConfigObject section && section.isEmpty());
  }

  /** Never shows the value, which may be a secret under a wrong name. */
  private static String describe(String path, ConfigOrigin origin) {
    boolean placed = origin.url() != null || origin.description().equals("system properties");
    return Text.printable(path, MAX_PATH_CHARS)
        + (placed ? " (" + Text.printable(origin.description(), MAX_PATH_CHARS) + ")" : "");
  }
}
