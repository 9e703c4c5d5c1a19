package io.tensorferry.benchmarks.services;

import static io.tensorferry.benchmarks.services.Report.median;
import static io.tensorferry.benchmarks.services.Report.number;
import static io.tensorferry.benchmarks.services.Report.spread;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/** The throughput of 64 clients, each with a connection of its own and one call at a time. */
final class Batching implements AutoCloseable {
  private static final Duration COST = Duration.ofMillis(2);
  private static final int CLIENTS = 64;

  private final List<Client> clients;

  private Batching(Kind kind, Replica replica) {
    replica.listening();
    clients =
        Stream.generate(() -> Client.of(kind, List.of(replica), false)).limit(CLIENTS).toList();
  }

  static void measure(Report report) {
    try (Replica ours = new Replica(COST, Kind.OURS_BATCHED, Kind.OURS);
        Replica theirs = new Replica(COST, Kind.GRPC);
        Batching batched = new Batching(Kind.OURS_BATCHED, ours);
        Batching single = new Batching(Kind.OURS, ours);
        Batching grpc = new Batching(Kind.GRPC, theirs)) {
      double[][] rates =
          Samples.alternate(List.of(ours, theirs), batched::rate, single::rate, grpc::rate);
      report.show("Calls a second, one by one", spread(rates[1]), spread(rates[2]));
      report.show("Calls a second, batched", spread(rates[0]), "");
      double gain = median(rates[0]) / Math.max(median(rates[1]), median(rates[2]));
      report.judge("Batched, × the better of the two", number(gain), "", "≥ 5", gain >= 5);
    }
  }

  @Override
  public void close() {
    clients.forEach(Client::close);
  }

  private double rate() {
    List<Calls> all =
        clients.stream().map(client -> new Calls(client.caller(), Duration.ofSeconds(30))).toList();
    long startNs = System.nanoTime();
    all.stream()
        .map(calls -> calls.oneAtATime(startNs + Samples.SAMPLE_NS))
        .toList()
        .forEach(CompletableFuture::join);
    long elapsedNs = System.nanoTime() - startNs;
    return 1e9
        * all.stream().mapToInt(calls -> Calls.allRight(calls.finish()).size()).sum()
        / elapsedNs;
  }
}
