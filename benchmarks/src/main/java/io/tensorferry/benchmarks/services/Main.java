package io.tensorferry.benchmarks.services;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code benchmarks/services}. This process is the client in every load. */
@Command(
    name = "services",
    description = "Measures the module `services` and gRPC, and prints a Markdown table.")
final class Main implements Callable<Integer> {
  private static final Map<String, Load> LOADS = new LinkedHashMap<>();

  static {
    LOADS.put("round-trip", RoundTrips::measure);
    LOADS.put("python-worker", PythonWorker::measure);
    LOADS.put("batching", Batching::measure);
    LOADS.put("overload", Overload::measure);
    LOADS.put("restart", Faults::restart);
    LOADS.put("kill", Faults::kill);
    LOADS.put("freeze", Faults::freeze);
  }

  private interface Load {
    void measure(Report report) throws IOException, InterruptedException;
  }

  @Parameters(paramLabel = "NAME", description = "The loads (default: all).")
  List<String> names = List.copyOf(LOADS.keySet());

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Show this help.")
  boolean help;

  public static void main(String[] arguments) {
    haltOnUncaughtExceptions();
    CommandLine command = new CommandLine(new Main());
    command.getCommandSpec().usageMessage().footer("Loads: " + String.join(" ", LOADS.keySet()));
    // No orderly shutdown: it would only wait for channels whose replicas have gone.
    Runtime.getRuntime().halt(command.execute(arguments));
  }

  /** What such a failure leaves to measure is of no use. */
  static void haltOnUncaughtExceptions() {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, error) -> {
          System.err.println("services: " + thread.getName() + ": " + error);
          Runtime.getRuntime().halt(1);
        });
  }

  @Override
  public Integer call() throws InterruptedException {
    if (!LOADS.keySet().containsAll(names)) {
      System.err.println("services: give names from " + LOADS.keySet());
      return 2;
    }
    System.out.println(Report.HEADER);
    int status = 0;
    for (String name : names) {
      Report report = new Report(name);
      try {
        requireNonNull(LOADS.get(name)).measure(report);
      } catch (IOException | RuntimeException e) {
        System.err.println("services: " + name + ": " + e);
        report.failed();
        status = 1;
      }
    }
    return status;
  }
}
