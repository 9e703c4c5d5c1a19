package io.tensorferry.benchmarks;

import static io.tensorferry.benchmarks.Load.KIB;
import static io.tensorferry.benchmarks.Load.MIB;
import static io.tensorferry.benchmarks.Load.Storage.POOL;
import static io.tensorferry.benchmarks.Load.Storage.RECEIVED_INTO_POOL;
import static io.tensorferry.benchmarks.Table.Target.atLeast;
import static io.tensorferry.benchmarks.Table.Target.atMost;

import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;

/** What channels cost in heap, CPU and memory, and how that grows. */
final class CostScenarios {
  private static final Table.Target LINEAR = atMost(1.5);
  private static final int REQUESTS_PER_SECOND = 5000;

  private CostScenarios() {}

  static void allocation(Rig rig) {
    Flow flow = rig.open(Load.SMALL);
    rig.compare(
        "Heap per 64-byte message vs the user's messages and Akka's envelopes",
        () -> {
          long before = rig.usedByBoth(Usage.ALLOCATED);
          long messages = 2 * flow.runFor(rig.seconds()).messages();
          return (double) (rig.usedByBoth(Usage.ALLOCATED) - before) / messages;
        },
        () -> BareMessages.heapBytesPerMessage(rig.node()),
        "B",
        atMost(1.1));
  }

  static void idle(Rig rig) {
    double before = idlePercent(rig);
    List<Flow> flows = rig.openMany(256, Load.SMALL);
    double open = idlePercent(rig);
    flows.forEach(Flow::close);
    // The lower, so that the end of the JVM's start-up cannot hide the channels' cost.
    double none = Math.min(before, idlePercent(rig));
    rig.table().report("Idle CPU with no channel", none, "%");
    rig.table().check("What 256 idle channels add", open - none, "%", atMost(0.2));
  }

  static void manyClients(Rig rig) {
    List<Flow> clients = rig.openMany(200, Load.of(64, 1, POOL));
    clients.get(0).runFor(3 * rig.seconds());
    rig.warmUp(() -> request(clients, 2 * rig.seconds()));
    long cpuNs = rig.server().used(Usage.CPU_NS);
    long startNs = System.nanoTime();
    long requests = request(clients, 4 * rig.seconds());
    double elapsedNs = (double) (System.nanoTime() - startNs);
    double percent = 100.0 * (rig.server().used(Usage.CPU_NS) - cpuNs) / elapsedNs;
    rig.table().check("Server CPU with 200 clients", percent, "%", atMost(50));
    rig.table()
        .check(
            "Requests that it answered",
            requests * 1e9 / elapsedNs,
            "/s",
            atLeast(0.98 * REQUESTS_PER_SECOND));
  }

  static void memory(Rig rig) {
    Load large = Load.of(4 * MIB, 1, POOL);
    rig.openMany(20, large).forEach(Flow::close);
    double before = rig.mebibytes(Usage.MEMORY);
    List<Flow> flows = Stream.generate(() -> rig.open(large)).limit(1000).toList();
    reportMemory(rig, "fresh", before, flows.size());
    flows.forEach(flow -> flow.send(1));
    reportMemory(rig, "after a 4 MiB message", before, flows.size());
  }

  static void linearBytes(Rig rig) {
    Flow flow = rig.open(Load.of(4 * MIB, 16, POOL));
    String[] sizes = {"100 MiB", "1 GiB", "10 GiB"};
    int[] messages = {25, 256, 2560};
    // Rising, since a peak cannot be taken back.
    double[] peaks = new double[sizes.length];
    for (int i = 0; i < sizes.length; i++) {
      flow.send(messages[i]);
      peaks[i] = rig.mebibytes(Usage.PEAK_MEMORY);
    }
    double[] msPerGibibyte =
        Rig.medians(
            () -> 256 * msPerMessage(flow, messages[0]),
            () -> 256 * msPerMessage(flow, messages[1]),
            () -> 256 * msPerMessage(flow, messages[2]));
    for (int i = 1; i < sizes.length; i++) {
      String step = ", " + sizes[i] + " vs " + sizes[i - 1] + " moved";
      rig.table()
          .compare("Time per GiB" + step, msPerGibibyte[i], msPerGibibyte[i - 1], "ms", LINEAR);
      rig.table().compare("Peak memory" + step, peaks[i], peaks[i - 1], "MiB", LINEAR);
    }
  }

  static void linearTensors(Rig rig) {
    double before = rig.mebibytes(Usage.MEMORY);
    Flow few = rig.open(tensors(10_000));
    few.runFor(2 * rig.seconds());
    double fewBytes = (rig.mebibytes(Usage.PEAK_MEMORY) - before) * MIB / 10_000;
    Flow many = rig.open(tensors(100_000));
    many.runFor(rig.seconds());
    double manyBytes = (rig.mebibytes(Usage.PEAK_MEMORY) - before) * MIB / 110_000;
    String step = " per tensor, 100,000 vs 10,000 in a message";
    rig.compare(
        "Time" + step,
        () -> msPerMessage(many, 3) * 1e6 / 100_000,
        () -> msPerMessage(few, 30) * 1e6 / 10_000,
        "ns",
        LINEAR);
    rig.table().compare("Peak memory" + step, manyBytes, fewBytes, "B", LINEAR);
    rig.table()
        .compare(
            "Heap allocated" + step,
            allocatedBy(rig, many) / 100_000,
            allocatedBy(rig, few) / 10_000,
            "B",
            LINEAR);
  }

  private static Load tensors(int count) {
    return Load.of(count * KIB, 1, RECEIVED_INTO_POOL).inTensors(count);
  }

  private static double msPerMessage(Flow flow, int messages) {
    return flow.send(messages).elapsedNs() / 1e6 / messages;
  }

  private static double allocatedBy(Rig rig, Flow flow) {
    long before = rig.usedByBoth(Usage.ALLOCATED);
    flow.send(1);
    return (double) (rig.usedByBoth(Usage.ALLOCATED) - before);
  }

  private static void reportMemory(Rig rig, String when, double before, int channels) {
    rig.pause(5);
    double after = rig.mebibytes(Usage.MEMORY);
    rig.table()
        .report("Memory per idle channel, " + when, (after - before) * KIB / channels, "KiB");
    rig.table().check("Process with 1,000 idle channels, " + when, after, "MiB", atMost(1024));
  }

  private static double idlePercent(Rig rig) {
    rig.warmUp(() -> rig.pause(2));
    long cpuNs = rig.server().used(Usage.CPU_NS);
    long startNs = System.nanoTime();
    rig.pause(5);
    return 100.0
        * (rig.server().used(Usage.CPU_NS) - cpuNs)
        / (double) (System.nanoTime() - startNs);
  }

  /** Evenly spaced, which wakes the server most often. Returns how many were answered. */
  private static long request(List<Flow> clients, double seconds) {
    CompletableFuture<?>[] open = new CompletableFuture<?>[clients.size()];
    Arrays.fill(open, CompletableFuture.completedFuture(true));
    int requests = (int) (seconds * REQUESTS_PER_SECOND);
    long startNs = System.nanoTime();
    for (int i = 0; i < requests; i++) {
      LockSupport.parkNanos(startNs + i * 1_000_000_000L / REQUESTS_PER_SECOND - System.nanoTime());
      int client = i % open.length;
      open[client].join();
      open[client] = clients.get(client).start(1, seconds);
    }
    CompletableFuture.allOf(open).join();
    return requests;
  }
}
