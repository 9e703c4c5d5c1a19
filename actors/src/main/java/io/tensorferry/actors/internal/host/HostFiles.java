package io.tensorferry.actors.internal.host;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What the kernel shows under {@code /proc}, {@code /sys} and {@code /dev}. Nothing here fails. */
public record HostFiles(Path root) {
  Path path(String name) {
    return root.resolve(name);
  }

  /** Empty if it cannot be read. */
  String text(String name) {
    try {
      return new String(Files.readAllBytes(path(name)), StandardCharsets.UTF_8).strip();
    } catch (IOException unreadable) {
      return "";
    }
  }

  /** The first word after a label at the start of a line, or empty. */
  String field(String name, String label) {
    return text(name)
        .lines()
        .filter(line -> line.startsWith(label))
        .map(line -> line.substring(label.length()).strip().split("\\s", -1)[0])
        .findFirst()
        .orElse("");
  }

  /** A directory's entries, with 9 before 10. */
  List<String> list(String directory) {
    String[] names = path(directory).toFile().list();
    return names == null
        ? List.of()
        : Arrays.stream(names)
            .sorted(
                Comparator.comparingInt(String::length).thenComparing(Comparator.naturalOrder()))
            .toList();
  }

  boolean exists(String name) {
    return Files.exists(path(name));
  }

  static @Nullable Long number(String text) {
    return text.matches("\\d{1,18}") ? Long.valueOf(text) : null;
  }
}
