package io.tensorferry.benchmarks.services;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.jna.Function;
import com.sun.jna.Platform;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * A process that serves a {@link Model}, on one port for each of its kinds. It answers each line of
 * its input with the time that its JIT compilers have taken.
 */
final class Replica implements AutoCloseable {
  private static final int SIGSTOP = 19;

  /** Ports are free, since the benchmark has a network of its own. */
  private static int nextPort = 7000;

  private final Duration cost;
  private final List<Kind> kinds;
  private final int firstPort;
  private final Process process;

  /** Starts it, but does not wait. */
  Replica(Duration cost, Kind... kinds) {
    this(cost, List.of(kinds), takePorts(kinds.length));
  }

  private Replica(Duration cost, List<Kind> kinds, int firstPort) {
    this.cost = cost;
    this.kinds = kinds;
    this.firstPort = firstPort;
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), Replica.class.getName()));
    command.addAll(List.of(cost.toString(), Integer.toString(firstPort)));
    kinds.forEach(kind -> command.add(kind.name()));
    process = start(command);
  }

  public static void main(String[] arguments) throws IOException {
    Main.haltOnUncaughtExceptions();
    Model model = new Model(Duration.parse(arguments[0]));
    for (int i = 2; i < arguments.length; i++) {
      Kind kind = Kind.valueOf(arguments[i]);
      int port = Integer.parseInt(arguments[1]) + i - 2;
      if (kind.isGrpc()) {
        Grpc.serve(kind, model, port);
      } else {
        Ours.serve(kind, model, port);
      }
    }
    new BufferedReader(new InputStreamReader(System.in, UTF_8))
        .lines()
        .forEach(line -> System.out.println(ownJitMs()));
  }

  static int takePorts(int count) {
    nextPort += count;
    return nextPort - count;
  }

  static Process start(List<String> command) {
    try {
      return new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static long ownJitMs() {
    return ManagementFactory.getCompilationMXBean().getTotalCompilationTime();
  }

  int port(Kind kind) {
    return firstPort + kinds.indexOf(kind);
  }

  long pid() {
    return process.pid();
  }

  long jitMs() {
    new PrintStream(process.getOutputStream(), true, UTF_8).println();
    return Long.parseLong(
        process
            .inputReader(UTF_8)
            .lines()
            .findFirst()
            .orElseThrow(() -> new IllegalStateException("a replica has ended")));
  }

  Replica listening() {
    var unused = jitMs();
    return this;
  }

  /** SIGTERM, and the wait for its exit. */
  void stop() {
    process.toHandle().destroy();
    process.onExit().orTimeout(1, TimeUnit.MINUTES).join();
  }

  void freeze() {
    Object[] arguments = {(int) pid(), SIGSTOP};
    if (Function.getFunction(Platform.C_LIBRARY_NAME, "kill").invokeInt(arguments) != 0) {
      throw new IllegalStateException("a replica could not be frozen");
    }
  }

  /** A new process on the same ports, once this one has ended. */
  Replica successor() {
    return new Replica(cost, kinds, firstPort);
  }

  /** SIGKILL. */
  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
