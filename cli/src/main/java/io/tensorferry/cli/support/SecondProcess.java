package io.tensorferry.cli.support;

import io.tensorferry.actors.Endpoint;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * Another JVM that runs this command, with this JVM's options. It exits when its standard input
 * ends. Only the parent holds that pipe, so the child cannot outlive it, even after {@code kill
 * -9}.
 */
public final class SecondProcess implements AutoCloseable {
  /** By name, since that class uses this package. */
  private static final String MAIN = "io.tensorferry.cli.Main";

  // Not under `tensorferry`, where every property is taken for a setting.
  private static final String CHILD = "io.tensorferry.cli.child";
  private static final String LOG_PROPERTIES = "org.slf4j.simpleLogger.";
  private static final long EXIT_PATIENCE_SECONDS = 10;

  private final Process process;
  private final BufferedReader output;
  private final Thread errorReader = new Thread(this::readErrors, "second-process-errors");
  private volatile String lastError = "";

  private SecondProcess(Process process) {
    this.process = process;
    output = process.inputReader();
    errorReader.setDaemon(true);
  }

  /** Starts {@code tensorferry ARGUMENTS}. */
  public static SecondProcess start(List<String> arguments) throws IOException {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    ManagementFactory.getRuntimeMXBean().getInputArguments().stream()
        .filter(
            option ->
                !option.matches(
                    "-XX:(ArchiveClassesAtExit|DumpLoadedClassList).*|-agentlib:jdwp.*"))
        .forEach(command::add);
    System.getProperties().stringPropertyNames().stream()
        .filter(key -> key.startsWith(LOG_PROPERTIES))
        .forEach(key -> command.add("-D" + key + "=" + System.getProperty(key)));
    command.addAll(
        List.of("-D" + CHILD + "=true", "-cp", System.getProperty("java.class.path"), MAIN));
    command.addAll(arguments);
    ProcessBuilder builder = new ProcessBuilder(command);
    // Their options are among the input arguments already.
    builder
        .environment()
        .keySet()
        .removeAll(Set.of("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"));
    SecondProcess child = new SecondProcess(builder.start());
    child.errorReader.start();
    return child;
  }

  static boolean isChild() {
    return Boolean.getBoolean(CHILD);
  }

  /** In a second process, arranges the exit. Elsewhere it does nothing. */
  public static void followParent() {
    if (isChild()) {
      Thread watcher = new Thread(SecondProcess::exitAtEndOfInput, "parent-watcher");
      watcher.setDaemon(true);
      watcher.start();
    }
  }

  public long pid() {
    return process.pid();
  }

  /** Waits for the line {@code listening on HOST:PORT}. */
  public Endpoint awaitListening() throws IOException, InterruptedException {
    return Endpoint.parse(awaitLine("listening on "));
  }

  /**
   * Waits for a line of standard output that starts with {@code prefix}, and returns its rest.
   *
   * @throws Failure with the child's own error, if it exits first
   */
  public String awaitLine(String prefix) throws IOException, InterruptedException {
    for (String line = output.readLine(); line != null; line = output.readLine()) {
      if (line.startsWith(prefix)) {
        return line.substring(prefix.length());
      }
    }
    throw failure();
  }

  /** Stops the child, and returns once it is gone. */
  @Override
  public void close() throws IOException {
    process.getOutputStream().close();
    process.onExit().completeOnTimeout(process, EXIT_PATIENCE_SECONDS, TimeUnit.SECONDS).join();
    process.destroyForcibly().onExit().join();
  }

  private Failure failure() throws InterruptedException {
    int status = process.waitFor();
    errorReader.join();
    return new Failure(
        "the second process failed: "
            + (lastError.isEmpty() ? "exit status " + status : lastError));
  }

  // The child's error is kept for our own, so that one failure makes one line.
  private void readErrors() {
    try (BufferedReader errors = process.errorReader()) {
      for (String line = errors.readLine(); line != null; line = errors.readLine()) {
        if (line.startsWith(Terminal.ERROR_PREFIX)) {
          lastError = line.substring(Terminal.ERROR_PREFIX.length());
        } else {
          System.err.println(line);
        }
      }
    } catch (IOException closed) {
      // The child has been stopped.
    }
  }

  private static void exitAtEndOfInput() {
    try {
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (IOException broken) {
      // The parent is gone all the same.
    }
    // The shutdown hooks delete temporary files, but a stuck one must not keep us alive.
    CompletableFuture.delayedExecutor(EXIT_PATIENCE_SECONDS, TimeUnit.SECONDS)
        .execute(() -> Runtime.getRuntime().halt(1));
    System.exit(1);
  }
}
