package io.tensorferry.benchmarks;

import static io.tensorferry.benchmarks.Load.GIB;
import static io.tensorferry.benchmarks.Load.KIB;
import static io.tensorferry.benchmarks.Load.MIB;
import static io.tensorferry.benchmarks.Load.Storage.POOL;
import static io.tensorferry.benchmarks.Load.Storage.RECEIVED_INTO_POOL;
import static io.tensorferry.benchmarks.Load.Storage.REUSED;
import static io.tensorferry.benchmarks.Table.Target.atMost;

import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Whether the speed holds when channels are used as services use them. */
final class SpeedScenarios {
  private SpeedScenarios() {}

  static void pool(Rig rig) {
    for (int size : new int[] {1, 64}) {
      rig.compareRates(
          "Pool tensors per message vs reused buffers, " + size + " MiB",
          Load.of(size * MIB, 16, POOL),
          Load.of(size * MIB, 16, REUSED),
          0.9);
    }
  }

  static void manyTensors(Rig rig) {
    rig.compareRates(
        "1,000 tensors of 4 KiB vs one of 4 MiB",
        Load.of(1000 * 4 * KIB, 16, RECEIVED_INTO_POOL).inTensors(1000),
        Load.of(4 * MIB, 16, RECEIVED_INTO_POOL),
        0.5);
  }

  static void scattered(Rig rig) {
    Load contiguous = Load.of(4096 * 32 * KIB, 2, REUSED);
    rig.compareRates(
        "4,096 scattered blocks of 32 KiB vs contiguous",
        contiguous.inBlocks(4096),
        contiguous,
        0.8);
  }

  static void manyChannels(Rig rig) {
    Flow busy = rig.open(Load.SMALL);
    rig.compare(
        "Round trip among 256 channels vs alone",
        () -> {
          List<Flow> others = rig.openMany(255, Load.SMALL);
          double roundTripUs = busy.runFor(rig.seconds()).percentileUs(50);
          others.forEach(Flow::close);
          return roundTripUs;
        },
        () -> busy.runFor(rig.seconds()).percentileUs(50),
        "us",
        atMost(1.5));
  }

  static void besideLarge(Rig rig) {
    Flow small = rig.open(Load.SMALL);
    Flow large = rig.open(Load.of(GIB, 1, REUSED));
    small.runFor(2 * rig.seconds());
    rig.warmUp(() -> besideLarge(small, large, 2 * rig.seconds()));
    Flow.Run run = besideLarge(small, large, 4 * rig.seconds());
    rig.table()
        .check("p99 round trip beside 1 GiB transfers", run.percentileUs(99), "us", atMost(1000));
    // A long stall delays only one message of a ping-pong, so p99 alone could hide it.
    rig.table().report("Longest round trip beside 1 GiB transfers", run.percentileUs(100), "us");
  }

  static void oneCore(Rig rig) {
    Flow flow = rig.open(Load.SMALL);
    // The JIT compiler shares that core.
    rig.warmUp(() -> flow.runFor(2 * rig.seconds()));
    double roundTripUs = Rig.medians(() -> flow.runFor(rig.seconds()).percentileUs(50))[0];
    rig.table().check("Round trip with both processes on one core", roundTripUs, "us", atMost(50));
  }

  static void setUp(Rig rig) {
    double[] timesMs = new double[(int) Math.ceil(200 * rig.seconds())];
    // Each pass overwrites the one before.
    rig.warmUp(
        () ->
            Arrays.setAll(
                timesMs,
                i -> {
                  try (Flow flow = rig.open(Load.SMALL)) {
                    return flow.setUpNs() / 1e6;
                  }
                }));
    rig.table().check("Warm channel set-up", Rig.median(timesMs), "ms", atMost(5));
  }

  private static Flow.Run besideLarge(Flow small, Flow large, double seconds) {
    CompletableFuture<Flow.Run> transfers = large.start(Long.MAX_VALUE, seconds);
    Flow.Run run = small.runFor(seconds);
    transfers.join();
    return run;
  }
}
