package io.tensorferry.benchmarks.services;

import static io.tensorferry.benchmarks.services.Report.median;
import static io.tensorferry.benchmarks.services.Report.spread;

import io.tensorferry.benchmarks.services.Calls.Ended;
import java.time.Duration;
import java.util.List;

/** One replica at five times its capacity, and just after. */
final class Overload implements AutoCloseable {
  private static final Duration COST = Duration.ofMillis(20);
  private static final Duration DEADLINE = Duration.ofMillis(200);
  private static final Duration LENGTH = Duration.ofSeconds(3);
  private static final double CAPACITY = 1e9 / COST.toNanos();
  private static final double NORMAL_FACTOR = 1.25;
  private static final int ROUNDS = 3;

  private final Replica replica;
  private final Client client;
  private final double[] usefulPercent = new double[ROUNDS];
  private final double[] afterwards = new double[ROUNDS];

  private Overload(Kind kind) {
    replica = new Replica(COST, kind).listening();
    client = Client.of(kind, List.of(replica), false);
    latencyMs(Duration.ofSeconds(10));
  }

  static void measure(Report report) {
    try (Overload ours = new Overload(Kind.OURS);
        Overload grpc = new Overload(Kind.GRPC);
        Overload tuned = new Overload(Kind.GRPC_TUNED)) {
      for (int round = 0; round < ROUNDS; round++) {
        for (Overload each : List.of(ours, grpc, tuned)) {
          each.run(round);
        }
      }
      report.judge(
          "Useful replies, % of capacity",
          spread(ours.usefulPercent),
          spread(grpc.usefulPercent),
          "≥ 90",
          median(ours.usefulPercent) >= 90);
      report.show("The same, if the handler is told its cost", "", spread(tuned.usefulPercent));
      report.judge(
          "Latency one deadline after it ends, × normal",
          spread(ours.afterwards),
          spread(grpc.afterwards),
          "≤ " + NORMAL_FACTOR,
          median(ours.afterwards) <= NORMAL_FACTOR);
    }
  }

  @Override
  public void close() {
    client.close();
    replica.close();
  }

  private void run(int round) {
    double normalMs = latencyMs(DEADLINE.multipliedBy(10));
    Calls calls = new Calls(client.caller(), DEADLINE);
    long endNs = System.nanoTime() + LENGTH.toNanos();
    calls.arrive(5 * CAPACITY, () -> System.nanoTime() - endNs < 0);
    Model.waitUntil(endNs + DEADLINE.toNanos());
    Ended next = calls.start().join();
    afterwards[round] = next.isRight() ? next.millis() / normalMs : Double.POSITIVE_INFINITY;

    List<Ended> answered = calls.finish().stream().filter(call -> call.failure() == null).toList();
    // A reply after the end took none of the capacity that is counted here.
    long useful =
        Calls.allRight(answered).stream()
            .filter(call -> call.endNs() - endNs <= 0 && call.millis() <= DEADLINE.toMillis())
            .count();
    usefulPercent[round] = 100 * useful / (CAPACITY * LENGTH.toSeconds());
  }

  private double latencyMs(Duration timeout) {
    Calls calls = new Calls(client.caller(), timeout);
    for (int i = 0; i < 15; i++) {
      calls.start().join();
    }
    return median(Calls.allRight(calls.finish()).stream().mapToDouble(Ended::millis).toArray());
  }
}
