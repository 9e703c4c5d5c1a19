package io.tensorferry.examples.runner;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

class CodeObjectExampleTest {
  private static final int LACKS_PACKAGES = 77;

  @Test
  void givesTheRightResultsOverTheStandIn() throws IOException, InterruptedException {
    assumeTrue(Files.exists(Path.of("/usr/bin/clang-15")), "needs clang-15");
    assumeTrue(Files.exists(Path.of("/usr/bin/ld.lld-15")), "needs lld-15");
    Process runner =
        new ProcessBuilder(
                "../tests/hsa-stand-in",
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-cp",
                System.getProperty("java.class.path"),
                Runner.class.getName(),
                "code-object")
            .redirectErrorStream(true)
            .start();
    String output = new String(runner.getInputStream().readAllBytes(), StandardCharsets.UTF_8);

    assumeFalse(runner.waitFor() == LACKS_PACKAGES, output);
    assertThat(runner.exitValue()).as(output).isZero();
    assertThat(output)
        .contains("loaded code for gfx900:xnack- on hsa:0", "all pool memory is back");
  }
}
