package io.tensorferry.tests.channel;

import static java.util.Objects.requireNonNull;

import io.tensorferry.tests.ChildJvm;
import java.io.BufferedReader;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A second JVM that answers lines with lines: by default, {@link PeerMain}. */
public final class PeerProcess implements AutoCloseable {
  private final Process process;
  private final BufferedReader output;

  PeerProcess(String... options) throws IOException {
    this(List.of(), PeerMain.class, options);
  }

  /** {@code wrapper} is a command such as {@code unshare --net}, which runs the JVM. */
  public PeerProcess(List<String> wrapper, Class<?> main, String... options) throws IOException {
    List<String> command = new ArrayList<>(wrapper);
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of(options));
    command.add("-XX:TieredStopAtLevel=1");
    command.addAll(ChildJvm.classPathOptions());
    command.add(main.getName());
    process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    output = process.inputReader(StandardCharsets.UTF_8);
  }

  public String ask(String line) throws IOException {
    process.getOutputStream().write((line + "\n").getBytes(StandardCharsets.UTF_8));
    process.getOutputStream().flush();
    return nextLine();
  }

  String nextLine() throws IOException {
    return requireNonNull(output.readLine(), "the peer process has ended");
  }

  boolean isAlive() {
    return process.isAlive();
  }

  public void freeze() {
    Signals.freeze(pid());
  }

  public void thaw() {
    Signals.thaw(pid());
  }

  public long pid() {
    return process.pid();
  }

  /** Sends SIGKILL, and waits until the process is gone. */
  @Override
  public void close() {
    Rig.await(process.destroyForcibly().onExit());
  }
}
