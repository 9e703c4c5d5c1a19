package io.tensorferry.tests;

import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.WRITE;
import static java.util.stream.Collectors.joining;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;

/**
 * The class path of the JVMs that tests start. Each spends much of its life loading the same
 * classes, so they share an archive of those where the build names a file for it.
 */
public final class ChildJvm {
  private static final String ARCHIVE = System.getProperty("tensorferry.test.class-archive");

  /** With the jars first, since an archive serves only a class path that starts with its own. */
  private static final List<File> ENTRIES =
      Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
          .map(File::new)
          .sorted(Comparator.comparing(entry -> !entry.isFile()))
          .toList();

  private static final List<String> OPTIONS = chooseOptions();

  private ChildJvm() {}

  /** The options that go right before the main class. */
  public static List<String> classPathOptions() {
    return OPTIONS;
  }

  private static List<String> chooseOptions() {
    String classPath = ENTRIES.stream().map(File::getPath).collect(joining(File.pathSeparator));
    // Until Maven's `package` phase our modules are folders, whose classes cannot be archived.
    boolean packaged =
        ENTRIES.stream().anyMatch(entry -> entry.getName().startsWith("tensorferry-cli"));
    return ARCHIVE != null && packaged && updateArchive(new File(ARCHIVE), classPath)
        ? List.of("-XX:SharedArchiveFile=" + ARCHIVE, "-Xlog:cds*=off", "-cp", classPath)
        : List.of("-cp", classPath);
  }

  /** Returns whether there is one, which a JVM without class data sharing cannot make. */
  private static boolean updateArchive(File archive, String classPath) {
    try (FileChannel lock = FileChannel.open(Path.of(archive + ".lock"), CREATE, WRITE)) {
      lock.lock(); // The other fork may be making it.
      if (ENTRIES.stream().anyMatch(entry -> entry.lastModified() > archive.lastModified())) {
        Files.deleteIfExists(archive.toPath());
        // The doctor runs both ends of a channel on each provider.
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:ArchiveClassesAtExit=" + archive,
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-Djdk.net.hosts.file=/dev/null",
                "-cp",
                classPath,
                "io.tensorferry.cli.Main",
                "doctor")
            .redirectErrorStream(true)
            .redirectOutput(new File(archive + ".log"))
            .start()
            .onExit()
            .join();
      }
      return archive.isFile();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
