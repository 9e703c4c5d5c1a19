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
import org.junit.jupiter.api.Test;

/** Keeps the manual's code true: all of it is cut from examples and tests that the build runs. */
class DocsTest {
  private static final Pattern JAVA_BLOCK =
      Pattern.compile("^ *```java\\R(.*?)^ *```", Pattern.DOTALL | Pattern.MULTILINE);

  /** It lies beside the stand-in that it runs on. */
  private static final Path GPU_MANUAL =
      Path.of("../tests/src/test/java/io/tensorferry/tests/gpu/GpuManualTest.java");

  private static List<Path> pages() throws IOException {
    try (Stream<Path> top = Files.list(Path.of(".."));
        Stream<Path> docs = Files.walk(Path.of("../docs"))) {
      return Stream.concat(top, docs).filter(file -> file.toString().endsWith(".md")).toList();
    }
  }

  static List<String> javaBlocks(Path page) throws IOException {
    return JAVA_BLOCK.matcher(Files.readString(page)).results().map(it -> it.group(1)).toList();
  }

  @Test
  void everyJavaBlockIsAnExcerptOfAnExample() throws IOException {
    List<List<String>> sources = sourcesOfExamplesThatRun();
    List<String> blocks = new ArrayList<>();
    for (Path page : pages()) {
      blocks.addAll(javaBlocks(page));
    }
    assertThat(blocks)
        .isNotEmpty()
        .filteredOn(
            block ->
                sources.stream()
                    .allMatch(source -> Collections.indexOfSubList(source, lines(block)) < 0))
        .as("the Java blocks that are in no example")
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
    sources.add(lines(ReadmeTest.firstProgram()));
    sources.add(lines(Files.readString(GPU_MANUAL)));
    try (Stream<Path> tests = Files.walk(Path.of("src/test"))) {
      for (Path file : tests.filter(test -> test.toString().endsWith(".java")).toList()) {
        sources.add(lines(Files.readString(file)));
      }
    }
    return sources;
  }

  private static List<String> lines(String text) {
    return text.lines().map(String::strip).toList();
  }
}
