package io.tensorferry.tests.cluster;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import io.tensorferry.tests.ChildJvm;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A JVM that runs {@link MemberMain}: on loopback, or in a namespace that tests/cluster made. */
final class MemberProcess implements AutoCloseable {
  static final boolean NAMESPACES = Boolean.getBoolean("tensorferry.test.namespaces");

  private final Process process;
  private final BufferedReader output;
  private final PrintStream input;
  private String address;

  /** {@code number} counts from 1. */
  MemberProcess(int number) throws IOException {
    List<String> command =
        new ArrayList<>(NAMESPACES ? List.of("ip", "netns", "exec", "member" + number) : List.of());
    command.addAll(
        List.of(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            // A fixed heap, so that only tensors change what is resident.
            "-Xms96m",
            "-Xmx96m",
            "-XX:+AlwaysPreTouch",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "--enable-native-access=ALL-UNNAMED",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
            "-Dtensorferry.channel.secret-file=" + (NAMESPACES ? "/run/secret" : "")));
    command.addAll(ChildJvm.classPathOptions());
    command.addAll(
        List.of(MemberMain.class.getName(), NAMESPACES ? "10.0.0." + number : "127.0.0.1"));
    process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    output = process.inputReader(UTF_8);
    input = new PrintStream(process.getOutputStream(), true, UTF_8);
  }

  String address() {
    if (address == null) {
      address = nextLine();
    }
    return address;
  }

  void tell(String line) {
    address();
    input.println(line);
  }

  String ask(String line) {
    tell(line);
    return nextLine();
  }

  String nextLine() {
    try {
      return requireNonNull(output.readLine(), "the member's process has ended");
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Sends SIGKILL, and waits until the process is gone. */
  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
