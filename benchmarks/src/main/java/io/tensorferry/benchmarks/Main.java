package io.tensorferry.benchmarks;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.function.Consumer;
import java.util.stream.Stream;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code benchmarks/scenarios}: runs each scenario in a fresh pair of processes. */
@Command(
    name = "scenarios",
    description = "Measures Tensorferry as services use it, and prints a Markdown table.")
final class Main implements Callable<Integer> {
  private static final String DEMO = "demo";
  private static final String ONE_CORE = "one-core";
  private static final Map<String, Consumer<Rig>> SCENARIOS = new LinkedHashMap<>();

  static {
    SCENARIOS.put("allocation", CostScenarios::allocation);
    SCENARIOS.put("pool", SpeedScenarios::pool);
    SCENARIOS.put("many-tensors", SpeedScenarios::manyTensors);
    SCENARIOS.put("scattered", SpeedScenarios::scattered);
    SCENARIOS.put("streams", StreamScenario::measure);
    SCENARIOS.put("many-channels", SpeedScenarios::manyChannels);
    SCENARIOS.put("beside-large", SpeedScenarios::besideLarge);
    SCENARIOS.put("idle", CostScenarios::idle);
    SCENARIOS.put("many-clients", CostScenarios::manyClients);
    SCENARIOS.put(ONE_CORE, SpeedScenarios::oneCore);
    SCENARIOS.put("set-up", SpeedScenarios::setUp);
    SCENARIOS.put("memory", CostScenarios::memory);
    SCENARIOS.put("channel-costs", ChannelCosts::measure);
    SCENARIOS.put("linear-bytes", CostScenarios::linearBytes);
    SCENARIOS.put("linear-tensors", CostScenarios::linearTensors);
  }

  private static final List<String> NAMES =
      Stream.concat(SCENARIOS.keySet().stream(), Stream.of(DEMO)).toList();

  @Parameters(paramLabel = "NAME", description = "The scenarios (default: all).")
  List<String> names = NAMES;

  @Option(
      names = "--provider",
      paramLabel = "P",
      split = ",",
      description = "shm, tcp or ibverbs (default: shm,tcp).")
  List<String> providers = List.of("shm", "tcp");

  @Option(
      names = "--seconds",
      paramLabel = "S",
      description = "The length of one sample, which also scales warm-ups (default: 1).")
  double seconds = 1;

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Show this help.")
  boolean help;

  @Option(names = "--as-client", hidden = true)
  boolean asClient;

  public static void main(String[] arguments) {
    CommandLine command = new CommandLine(new Main());
    command.getCommandSpec().usageMessage().footer("Scenarios: " + String.join(" ", NAMES));
    // After an Error, Akka's threads would keep the process alive.
    Thread.currentThread()
        .setUncaughtExceptionHandler(
            (thread, error) -> {
              System.err.println("scenarios: " + error);
              Runtime.getRuntime().halt(1);
            });
    // No orderly shutdown: it would only wait for channels whose server has gone.
    Runtime.getRuntime().halt(command.execute(arguments));
  }

  /** The launcher's JVM options, a heap that {@link Usage} can subtract, and {@code JAVA_OPTS}. */
  static List<String> javaCommand(Class<?> main, String... arguments) {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(
        List.of(
            "--enable-native-access=ALL-UNNAMED",
            "-Dsun.misc.unsafe.memory.access=allow",
            "-XX:-UsePerfData",
            "-XX:+UseSerialGC",
            "-Xms512m",
            "-Xmx512m",
            "-XX:+AlwaysPreTouch",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"));
    new Scanner(System.getenv().getOrDefault("JAVA_OPTS", "")).forEachRemaining(command::add);
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
    command.addAll(List.of(arguments));
    return command;
  }

  @Override
  public Integer call() throws IOException {
    if (!NAMES.containsAll(names)
        || !List.of("shm", "tcp", "ibverbs").containsAll(providers)
        || !(seconds >= 0.01 && seconds <= 60)) {
      System.err.println(
          "scenarios: give names from "
              + NAMES
              + ", shm, tcp or ibverbs as the provider, and 0.01 to 60 seconds");
      return 2;
    }
    if (asClient) {
      try (Server server = new Server(providers.get(0))) {
        Rig rig = new Rig(new Node(providers.get(0)), server, new Table(providers.get(0)), seconds);
        requireNonNull(SCENARIOS.get(names.get(0))).accept(rig);
      }
      return 0;
    }
    System.out.println(Table.HEADER);
    int status = 0;
    for (String name : names) {
      for (String provider : providers) {
        try {
          measure(name, provider);
        } catch (IllegalStateException | UncheckedIOException e) {
          System.err.println("scenarios: " + name + ": " + e.getMessage());
          new Table(provider).failed(name);
          status = 1;
        }
      }
    }
    return status;
  }

  private void measure(String name, String provider) throws IOException {
    if (name.equals(DEMO)) {
      ProcessBuilder demo =
          new ProcessBuilder(
                  System.getProperty("benchmarks.launcher"), DEMO, "--provider", provider)
              .redirectOutput(ProcessBuilder.Redirect.DISCARD)
              .redirectError(ProcessBuilder.Redirect.DISCARD);
      // The first sample, which is dropped, builds the command.
      new Table(provider)
          .check(
              "`demo`, launch to exit",
              Rig.medians(() -> secondsToRun(demo))[0],
              "s",
              Table.Target.atMost(3));
      return;
    }
    List<String> command =
        javaCommand(
            Main.class, "--as-client", "--provider=" + provider, "--seconds=" + seconds, name);
    if (name.equals(ONE_CORE)) {
      // The server inherits it.
      String core =
          Files.readString(Path.of("/proc/self/status"))
              .replaceAll("(?s).*Cpus_allowed_list:\\s*(\\d+).*", "$1");
      command.addAll(0, List.of("taskset", "-c", core));
    }
    secondsToRun(new ProcessBuilder(command).inheritIO());
  }

  private static double secondsToRun(ProcessBuilder command) {
    long startNs = System.nanoTime();
    try {
      int status = command.start().onExit().join().exitValue();
      if (status != 0) {
        throw new IllegalStateException(command.command().get(0) + " exited with status " + status);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return (System.nanoTime() - startNs) / 1e9;
  }
}
