package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.FileTime;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A copy of {@code bin/tensorferry} in a small checkout, with stand-ins for Maven and Java. */
class LauncherTest {
  @TempDir Path directory;
  private Path checkout;
  private Path source;

  @BeforeEach
  void prepare() throws IOException {
    checkout = directory.toRealPath().resolve("a checkout");
    Files.copy(
        Path.of("../bin/tensorferry"),
        Files.createDirectories(checkout.resolve("bin")).resolve("tensorferry"),
        StandardCopyOption.COPY_ATTRIBUTES);
    Files.createFile(checkout.resolve("pom.xml"));
    source =
        Files.createFile(
            Files.createDirectories(checkout.resolve("actors/src/main")).resolve("A.java"));
    Files.createSymbolicLink(directory.resolve("link"), Path.of("a checkout/bin/tensorferry"));
    script("java", "printf '%s\\n' \"$@\"");
    script(
        "mvn",
        "echo noise; echo build >>builds; for last; do :; done; touch \"cli/target/${last#*=}\"");
  }

  @Test
  void buildsOnceAndAgainOnlyWhenASourceChanges() throws Exception {
    Path jar = checkout.resolve("cli/target/tensorferry.jar");
    try (Command first = launch();
        Command second = launch()) {
      assertThat(first.succeeds())
          .endsWith("-Da=*\n-Db\n-jar\n" + jar + "\nsend\ntwo words\n")
          .doesNotContain("noise")
          .isEqualTo(second.succeeds());
    }
    assertThat(checkout.resolve("builds")).content().hasLineCount(1);
    Files.setLastModifiedTime(
        source, FileTime.fromMillis(Files.getLastModifiedTime(jar).toMillis() + 1000));
    try (Command third = launch()) {
      third.succeeds();
    }
    assertThat(checkout.resolve("builds")).content().hasLineCount(2);
    assertThat(jar.getParent().toFile().list()).containsExactly("tensorferry.jar");
  }

  @Test
  void aFailedBuildShowsItsLogAndRunsNothing() throws Exception {
    script("mvn", "echo broken; exit 3");
    try (Command launch = launch()) {
      assertThat(launch.awaitExit()).isOne();
      assertThat(launch.errors()).contains("broken", "the build failed");
      assertThat(launch.output()).isEmpty();
    }
  }

  @Test
  void anUnpackedArchiveBuildsNothing() throws Exception {
    Files.delete(checkout.resolve("pom.xml"));
    Path jar = Files.createDirectory(checkout.resolve("lib")).resolve("tensorferry.jar");
    try (Command copied = launch()) {
      copied.failsWith(1, jar.toString(), "link to this script");
    }
    Files.createFile(jar);
    // A cache that cannot be made is no failure.
    Files.createFile(directory.resolve("a cache"));
    try (Command launch = launch()) {
      assertThat(launch.succeeds()).contains("-jar\n" + jar + "\n");
      assertThat(launch.errors()).isEmpty();
    }
    assertThat(checkout.resolve("builds")).doesNotExist();
  }

  @Test
  void anUnpackedArchiveGetsClassDataForEachJar() throws Exception {
    Path jar = Files.createDirectory(checkout.resolve("lib")).resolve("tensorferry.jar");
    script(
        "java",
        """
        for word; do case $word in
          -XX:DumpLoadedClassList=*) echo A >"${word#*=}"; echo listening on here; exit ;;
          -Xshare:dump) dump=yes ;;
          -XX:SharedArchiveFile=*) [ -z "$dump" ] || touch "${word#*=}" ;;
        esac; done
        printf '%s\\n' "$@"
        """);
    Path cache = directory.resolve("a cache/tensorferry");
    for (String release : List.of("one", "another")) {
      Files.writeString(jar, release);
      try (Command first = launch()) {
        assertThat(first.succeeds()).doesNotContain("SharedArchiveFile");
      }
      Command.await(
          "an archive beside each emptied work folder",
          () ->
              Stream.of(cache.toFile().listFiles(File::isDirectory))
                  .allMatch(
                      work ->
                          new File(work.getPath().replace(".work", "")).exists()
                              && work.list().length == 0));
      try (Command second = launch()) {
        assertThat(second.succeeds()).contains("-XX:SharedArchiveFile=" + cache);
      }
    }
  }

  private Command launch() throws IOException {
    ProcessBuilder builder =
        new ProcessBuilder("./link", "send", "two words").directory(directory.toFile());
    builder.environment().put("JAVA_HOME", directory.resolve("a jdk").toString());
    builder.environment().put("XDG_CACHE_HOME", directory.resolve("a cache").toString());
    builder.environment().put("JAVA_OPTS", " -Da=*  -Db");
    builder.environment().put("PATH", directory.resolve("a jdk/bin") + ":" + System.getenv("PATH"));
    return Command.start(builder);
  }

  private void script(String name, String body) throws IOException {
    Path file = Files.createDirectories(directory.resolve("a jdk/bin")).resolve(name);
    assertThat(Files.writeString(file, "#!/bin/sh\n" + body + "\n").toFile().setExecutable(true))
        .isTrue();
  }
}
