package io.tensorferry.examples.runner;

import static java.util.concurrent.TimeUnit.MINUTES;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Compiles and runs the README's first program as it stands. */
class ReadmeTest {
  private static final Path README = Path.of("../README.md");

  static String firstProgram() throws IOException {
    return DocsTest.javaBlocks(README).get(0);
  }

  @Test
  void theFirstProgramPrintsWhatTheReadmeSaysAndEnds(@TempDir Path folder) throws Exception {
    Path source = Files.writeString(folder.resolve("Hello.java"), firstProgram());
    Path output = folder.resolve("output");
    Path errors = folder.resolve("errors");
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    Process process =
        new ProcessBuilder(
                java,
                "-XX:TieredStopAtLevel=1",
                "-cp",
                classPathWithoutExamples(),
                source.toString())
            .redirectOutput(output.toFile())
            .redirectError(errors.toFile())
            .start();
    try {
      assertThat(process.waitFor(2, MINUTES)).as(Files.readString(errors)).isTrue();
    } finally {
      process.destroyForcibly();
    }

    assertThat(process.exitValue()).as(Files.readString(errors)).isZero();
    List<String> printed = Files.readAllLines(output);
    assertThat(printed).hasSize(1);
    assertThat(Files.readString(README)).contains("It prints `" + printed.get(0) + "`");
  }

  private static String classPathWithoutExamples() {
    Path ours = Path.of("target").toAbsolutePath();
    return Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
        .filter(entry -> !Path.of(entry).toAbsolutePath().startsWith(ours))
        .collect(joining(File.pathSeparator));
  }
}
