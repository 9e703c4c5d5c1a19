package io.tensorferry.examples.tensors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Runs the tests of {@code src/test/java22}, and those of other libraries' buffers, on JDK 25 with
 * Netty 4.2. There, its buffers belong to memory segments.
 */
class NewerJdkTest {
  @TempDir private Path folder;

  @Test
  void segmentsAndBuffersAreWrapped() throws Exception {
    Optional<Path> jdk = findJdk();
    assumeTrue(jdk.isPresent(), "needs JDK 25, under /usr/lib/jvm or named by JDK25");
    String classPath =
        String.join(
            File.pathSeparator,
            folder.toString(),
            "target/netty-4.2/netty-buffer.jar",
            "target/netty-4.2/netty-common.jar",
            System.getProperty("java.class.path"));
    run(
        classPath,
        jdk.get().resolve("bin/javac").toString(),
        "-J-XX:TieredStopAtLevel=1",
        "-proc:none",
        "-d",
        folder.toString(),
        "src/test/java22/SegmentTest.java");
    run(
        classPath,
        jdk.get().resolve("bin/java").toString(),
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "--add-opens=java.base/java.nio=ALL-UNNAMED",
        "org.junit.platform.console.ConsoleLauncher",
        "execute",
        "--include-engine=junit-jupiter",
        "--fail-if-no-tests",
        "--select-class=SegmentTest",
        "--select-class=" + NettyBufferTest.class.getName(),
        "--select-class=" + ArrowBufferTest.class.getName());
  }

  private void run(String classPath, String... command) throws IOException, InterruptedException {
    Path log = folder.resolve("log");
    var builder =
        new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile());
    builder.environment().put("CLASSPATH", classPath);
    Process process = builder.start();
    try {
      assertThat(process.waitFor()).as(Files.readString(log)).isZero();
    } finally {
      process.destroyForcibly();
    }
  }

  private static Optional<Path> findJdk() throws IOException {
    String named = System.getenv("JDK25");
    Path installed = Path.of("/usr/lib/jvm");
    if (named != null || !Files.isDirectory(installed)) {
      return Optional.ofNullable(named).map(Path::of);
    }
    try (Stream<Path> homes = Files.list(installed)) {
      return homes
          .filter(home -> home.toString().contains("-25-"))
          .filter(home -> Files.isExecutable(home.resolve("bin/javac")))
          .findFirst();
    }
  }
}
