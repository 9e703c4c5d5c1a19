package io.tensorferry.actors.internal.host;

import com.typesafe.config.ConfigRenderOptions;
import com.typesafe.config.ConfigValueFactory;
import io.tensorferry.protocol.internal.Text;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A doctor's report as it is written: facts for programs, lines for people, and problems for both.
 * All text is made printable, since it may quote a peer or a driver. Not thread-safe.
 */
public final class Findings {
  private static final int MAX_CHARS = 1500;

  private final Map<String, Object> facts = new LinkedHashMap<>();
  private final List<String> lines = new ArrayList<>();

  /** Eight ports with one ailment are one problem with eight subjects. */
  private final Map<Problem, List<String>> problems = new LinkedHashMap<>();

  public record Report(boolean works, String text, String json) {}

  private record Problem(String id, String cause, String remedy) {}

  /** A JSON object, from keys and values in turn. */
  public static Map<String, @Nullable Object> object(@Nullable Object... keysAndValues) {
    Map<String, @Nullable Object> object = new LinkedHashMap<>();
    for (int i = 0; i < keysAndValues.length; i += 2) {
      Object value = keysAndValues[i + 1];
      object.put(
          String.valueOf(keysAndValues[i]), value instanceof String text ? printable(text) : value);
    }
    return object;
  }

  /** Such as {@code 64 KiB} or {@code 1.5 GiB}. */
  public static String size(long bytes) {
    int unit = Math.max(0, Math.min(4, (63 - Long.numberOfLeadingZeros(bytes)) / 10));
    return String.format(Locale.ROOT, "%.1f", bytes / (double) (1L << (10 * unit)))
            .replaceFirst("\\.0$", "")
        + List.of(" B", " KiB", " MiB", " GiB", " TiB").get(unit);
  }

  public void fact(String key, Object value) {
    facts.put(key, value);
  }

  public void line(String text) {
    lines.add(printable(text));
  }

  public void problem(String id, String subject, String cause, String remedy) {
    problems
        .computeIfAbsent(
            new Problem(id, printable(cause), printable(remedy)), key -> new ArrayList<>())
        .add(printable(subject));
  }

  /** For one of our own errors, which read "cause: remedy". */
  public void error(String id, String subject, String message, String otherwiseRemedy) {
    int colon = message.lastIndexOf(": ");
    if (colon < 0) {
      problem(id, subject, message, otherwiseRemedy);
    } else {
      problem(id, subject, message.substring(0, colon), message.substring(colon + 2));
    }
  }

  public Report finish(boolean works, String verdict) {
    List<Object> listed = new ArrayList<>();
    lines.add(problems.isEmpty() ? "Problems: none" : "Problems");
    problems.forEach(
        (problem, subjects) -> {
          listed.add(
              object(
                  "id", problem.id,
                  "subjects", subjects,
                  "cause", problem.cause,
                  "remedy", problem.remedy));
          line("  " + String.join(", ", subjects) + ": " + problem.cause);
          line("    Remedy: " + problem.remedy);
        });
    line(verdict);
    fact("problems", listed);
    fact("works", works);
    return new Report(
        works,
        String.join("\n", lines),
        ConfigValueFactory.fromMap(facts).render(ConfigRenderOptions.concise()));
  }

  static String orUnknown(@Nullable Object value) {
    return Objects.toString(value, "unknown");
  }

  private static String printable(String text) {
    return Text.printable(text, MAX_CHARS);
  }
}
