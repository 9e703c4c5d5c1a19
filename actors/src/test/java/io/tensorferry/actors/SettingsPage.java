package io.tensorferry.actors;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Writes the tables of docs/reference/settings.md from reference.conf. A comment describes the
 * settings that follow it, up to a blank line. It needs only the JDK, so {@link #COMMAND} runs it
 * with no build.
 */
final class SettingsPage {
  static final String COMMAND = "java actors/src/test/java/io/tensorferry/actors/SettingsPage.java";
  static final String REFERENCE = "actors/src/main/resources/reference.conf";
  static final String PAGE = "docs/reference/settings.md";
  private static final String MARK = "<!-- The rest is generated from reference.conf: ";

  /** Each setting's full name, and its comment. */
  final Map<String, String> meanings = new LinkedHashMap<>();

  private final Map<String, StringBuilder> tables = new LinkedHashMap<>();
  private final List<String> section = new ArrayList<>();
  private final List<String> comment = new ArrayList<>();
  private final Map<String, String> group = new LinkedHashMap<>();

  SettingsPage(Path root) throws IOException {
    for (String line : Files.readAllLines(root.resolve(REFERENCE))) {
      read(line.strip());
      if (line.equals("}")) {
        break; // What follows the `tensorferry` section is no setting.
      }
    }
  }

  public static void main(String[] arguments) throws IOException {
    Path page = Path.of(PAGE);
    Files.writeString(page, new SettingsPage(Path.of("")).update(Files.readString(page)));
  }

  /** The page's own introduction, and then today's tables. */
  String update(String page) {
    return page.substring(0, page.indexOf(MARK))
        + MARK
        + COMMAND
        + " -->\n"
        + String.join("", tables.values());
  }

  private void read(String line) {
    if (line.startsWith("#")) {
      if (!group.isEmpty()) {
        endGroup();
      }
      comment.add(line.substring(1).strip());
    } else if (line.endsWith("{")) {
      section.add(line.substring(0, line.length() - 1).strip());
      String introduction = comment.isEmpty() ? "" : String.join(" ", comment) + "\n\n";
      String name = String.join(".", section);
      tables.put(
          name,
          new StringBuilder("\n## `" + name + "`\n\n" + introduction)
              .append("| Setting | Default | Meaning |\n|---|---|---|\n"));
      comment.clear();
    } else if (line.isEmpty() || line.equals("}")) {
      endGroup();
      if (!line.isEmpty()) {
        section.remove(section.size() - 1);
      }
    } else if (!line.startsWith("internal.")) {
      String[] parts = line.replace(" {}", " = {}").split("(\\s*=)+\\s*", 2);
      group.put(parts[0], parts[1]);
    }
  }

  private void endGroup() {
    if (!group.isEmpty()) {
      String name = String.join(".", section);
      String meaning = String.join(" ", comment);
      group.keySet().forEach(key -> meanings.put(name + "." + key, meaning));
      tables
          .get(name)
          .append("| `" + String.join("`<br>`", group.keySet()))
          .append("` | `" + String.join("`<br>`", group.values()))
          .append("` | " + meaning + " |\n");
    }
    group.clear();
    comment.clear();
  }
}
