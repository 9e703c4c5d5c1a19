package io.tensorferry.benchmarks.services;

import static io.tensorferry.benchmarks.services.Report.median;
import static io.tensorferry.benchmarks.services.Report.number;
import static io.tensorferry.benchmarks.services.Report.spread;

import io.grpc.ManagedChannel;
import io.tensorferry.services.ServiceClient;
import java.io.IOException;
import java.time.Duration;
import java.util.List;

/** What the service layer adds to a plain ask, with a model that costs nothing. */
final class RoundTrips {
  private static final double LIMIT = 1.2;

  private RoundTrips() {}

  static void measure(Report report) throws IOException, InterruptedException {
    try (Replica ours = new Replica(Duration.ZERO, Kind.OURS_ASYNC, Kind.PLAIN_ACTOR);
        Replica theirs = new Replica(Duration.ZERO, Kind.GRPC_DIRECT);
        ServiceClient client = Ours.client(List.of(ours.listening().port(Kind.OURS_ASYNC)))) {
      ManagedChannel grpc = Grpc.channel(List.of(theirs.listening().port(Kind.GRPC_DIRECT)), false);
      Caller ask = Ours.asking(ours.port(Kind.PLAIN_ACTOR));
      compare(
          report, "stages", List.of(ours, theirs), Ours.calling(client), ask, Grpc.calling(grpc));
      grpc.shutdownNow();
    }
    try (Replica ours = new Replica(Duration.ZERO, Kind.OURS, Kind.PLAIN_BLOCKING);
        Replica theirs = new Replica(Duration.ZERO, Kind.GRPC);
        ServiceClient client = Ours.client(List.of(ours.listening().port(Kind.OURS)))) {
      ManagedChannel grpc = Grpc.channel(List.of(theirs.listening().port(Kind.GRPC)), false);
      compare(
          report,
          "blocking",
          List.of(ours, theirs),
          Ours.callingAndWaiting(client),
          Ours.askingAndWaiting(ours.port(Kind.PLAIN_BLOCKING)),
          Grpc.callingAndWaiting(grpc));
      grpc.shutdownNow();
    }
  }

  private static void compare(
      Report report, String style, List<Replica> replicas, Caller call, Caller ask, Caller grpc) {
    double[][] micros =
        Samples.alternate(replicas, () -> micros(call), () -> micros(ask), () -> micros(grpc));
    report.show("A call, " + style + ", µs", spread(micros[0]), spread(micros[2]));
    report.show("A plain `ask`, " + style + ", µs", spread(micros[1]), "");
    double ratio = median(micros[0]) / median(micros[1]);
    report.judge("A call, " + style + ", × `ask`", number(ratio), "", "≤ " + LIMIT, ratio <= LIMIT);
  }

  private static double micros(Caller caller) {
    Calls calls = new Calls(caller, Duration.ofSeconds(30));
    calls.oneAtATime(System.nanoTime() + Samples.SAMPLE_NS).join();
    return median(
        Calls.allRight(calls.finish()).stream().mapToDouble(call -> call.millis() * 1e3).toArray());
  }
}
