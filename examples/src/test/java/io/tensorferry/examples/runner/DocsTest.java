package io.tensorferry.examples.runner;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Keeps the manual's code true: all of it is cut from examples and tests that the build runs. */
class DocsTest {
  private static final Pattern JAVA_BLOCK =
      Pattern.compile("^ *```java\\R(.*?)^ *```", Pattern.DOTALL | Pattern.MULTILINE);

  @ParameterizedTest
  @ValueSource(
      strings = {
        "README.md",
        "docs/guide.md",
        "docs/observability.md",
        "docs/djl.md",
        "docs/cluster.md",
        "docs/services.md"
      })
  void everyJavaBlockIsAnExcerptOfAnExample(String page) throws IOException {
    List<List<String>> sources = sourcesOfExamplesThatRun();
    List<String> blocks =
        JAVA_BLOCK
            .matcher(Files.readString(Path.of("..", page)))
            .results()
            .map(match -> match.group(1))
            .toList();

    assertThat(blocks).isNotEmpty();
    assertThat(blocks)
        .filteredOn(
            block ->
                sources.stream()
                    .allMatch(source -> Collections.indexOfSubList(source, lines(block)) < 0))
        .as("the Java blocks of %s that are in no example", page)
        .isEmpty();
  }

  private static List<List<String>> sourcesOfExamplesThatRun() throws IOException {
    List<List<String>> sources = new ArrayList<>();
    for (Example example : Example.ALL) {
      String folder = example.diallers().get(0).main().getPackageName().replace('.', '/');
      try (Stream<Path> files = Files.list(Path.of("src/main/java", folder))) {
        for (Path file : files.toList()) {
          sources.add(lines(Files.readString(file)));
        }
      }
    }
    try (Stream<Path> tests = Files.walk(Path.of("src/test/java"))) {
      for (Path file : tests.filter(Files::isRegularFile).toList()) {
        sources.add(lines(Files.readString(file)));
      }
    }
    return sources;
  }

  private static List<String> lines(String text) {
    return text.lines().map(String::strip).toList();
  }
}
