package io.tensorferry.tests;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * A package of the product, as its folder shows it.
 *
 * @param mayUse the packages and classes of its own module that its package-info lists
 */
record SourcePackage(String name, int files, List<String> mayUse) {
  private static final List<String> MODULES =
      List.of(
          "protocol",
          "verbs-native",
          "tensors",
          "gpu-native",
          "actors",
          "streams",
          "cluster",
          "services",
          "versions",
          "cli");

  static List<SourcePackage> all() {
    return MODULES.stream().flatMap(module -> in(Path.of("..", module, "src/main/java"))).toList();
  }

  /** Such as {@code io.tensorferry.actors}. */
  String module() {
    return name.replaceFirst("^(io\\.tensorferry\\.\\w+).*", "$1");
  }

  @Override
  public String toString() {
    return name;
  }

  private static Stream<SourcePackage> in(Path root) {
    try (Stream<Path> paths = Files.walk(root)) {
      Map<Path, Long> folders =
          paths
              .filter(Files::isRegularFile)
              .collect(Collectors.groupingBy(Path::getParent, Collectors.counting()));
      return folders.keySet().stream()
          .sorted()
          .map(
              folder ->
                  new SourcePackage(
                      root.relativize(folder)
                          .toString()
                          .replace(root.getFileSystem().getSeparator(), "."),
                      folders.get(folder).intValue(),
                      mayUse(folder.resolve("package-info.java"))));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static List<String> mayUse(Path info) {
    try {
      Matcher rule =
          Pattern.compile("May use:(.*)\\*/", Pattern.DOTALL).matcher(Files.readString(info));
      if (!rule.find()) {
        throw new AssertionError(info + " does not say what its package may use");
      }
      return Pattern.compile("io\\.tensorferry[\\w.]*\\w")
          .matcher(rule.group(1))
          .results()
          .map(name -> name.group())
          .toList();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
