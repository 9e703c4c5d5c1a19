package io.tensorferry.benchmarks;

import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.DoubleSupplier;
import java.util.stream.Stream;

/**
 * What a scenario works with: this process as the client, and a server.
 *
 * @param seconds the length of one sample, which also scales warm-ups and pauses
 */
record Rig(Node node, Server server, Table table, double seconds) {
  private static final int ROUNDS = 3;
  private static final int WARM_UP_SAMPLES = 2;
  private static final int MAX_WARM_UP_PASSES = 30;
  private static final double SETTLED_JIT_SHARE = 0.05;

  /** Repeats the work until the JIT compilers of both processes have all but finished with it. */
  void warmUp(Runnable work) {
    for (int pass = 0; pass < MAX_WARM_UP_PASSES; pass++) {
      long jitMs = usedByBoth(Usage.JIT_MS);
      long startNs = System.nanoTime();
      work.run();
      double elapsedMs = (System.nanoTime() - startNs) / 1e6;
      if (usedByBoth(Usage.JIT_MS) - jitMs < SETTLED_JIT_SHARE * elapsedMs) {
        return;
      }
    }
  }

  Flow open(Load load) {
    return new Flow(node, server.endpoint, load);
  }

  /** Opens channels that have each carried one message. */
  List<Flow> openMany(int count, Load load) {
    List<Flow> flows = Stream.generate(() -> open(load)).limit(count).toList();
    flows.forEach(flow -> flow.send(1));
    return flows;
  }

  long usedByBoth(Usage usage) {
    return server.used(usage) + usage.ofThisProcess();
  }

  /** The larger of the two processes' figures. */
  double mebibytes(Usage usage) {
    return (double) Math.max(server.used(usage), usage.ofThisProcess()) / Load.MIB;
  }

  void pause(double samples) {
    new CompletableFuture<Boolean>()
        .completeOnTimeout(true, (long) (samples * seconds * 1e3), TimeUnit.MILLISECONDS)
        .join();
  }

  /** Compares two loads' rates, each on a channel of its own. */
  void compareRates(String what, Load load, Load baseline, double leastRatio) {
    try (Flow flow = open(load);
        Flow base = open(baseline)) {
      compare(
          what,
          () -> flow.gbPerSecond(seconds),
          () -> base.gbPerSecond(seconds),
          "GB/s",
          Table.Target.atLeast(leastRatio));
    }
  }

  void compare(
      String what,
      DoubleSupplier sample,
      DoubleSupplier baseline,
      String unit,
      Table.Target target) {
    warmUp(
        () -> {
          var unused = sample.getAsDouble() + baseline.getAsDouble();
        });
    double[] medians = medians(sample, baseline);
    table.compare(what, medians[0], medians[1], unit, target);
  }

  /** Takes samples of each kind in turn, drops the first ones, and returns each kind's median. */
  static double[] medians(DoubleSupplier... kinds) {
    double[][] samples = new double[kinds.length][WARM_UP_SAMPLES + ROUNDS];
    for (int round = 0; round < WARM_UP_SAMPLES + ROUNDS; round++) {
      for (int kind = 0; kind < kinds.length; kind++) {
        samples[kind][round] = kinds[kind].getAsDouble();
      }
    }
    return Arrays.stream(samples)
        .mapToDouble(each -> median(Arrays.stream(each).skip(WARM_UP_SAMPLES).toArray()))
        .toArray();
  }

  static double median(double[] values) {
    return Arrays.stream(values).sorted().toArray()[values.length / 2];
  }
}
