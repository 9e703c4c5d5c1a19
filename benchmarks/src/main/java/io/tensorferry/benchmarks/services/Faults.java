package io.tensorferry.benchmarks.services;

import static io.tensorferry.benchmarks.services.Report.number;

import io.tensorferry.benchmarks.services.Calls.Ended;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Predicate;

/** Three replicas under a steady load, while some are restarted, killed or frozen. */
final class Faults implements AutoCloseable {
  private static final Duration COST = Duration.ofMillis(10);

  /**
   * Longer than our default peer-timeout, after which a frozen replica has surely been given up.
   */
  private static final Duration DEADLINE = Duration.ofSeconds(15);

  private static final Duration AFTERMATH = Duration.ofSeconds(3);
  private static final Duration PATIENCE = Duration.ofSeconds(60);
  private static final int PER_SECOND = 100;
  private static final int BURST = 30;

  private final List<Replica> replicas = new ArrayList<>();
  private final Client client;
  private final Calls calls;

  private Faults(Kind kind, boolean idempotent) {
    for (int i = 0; i < 3; i++) {
      replicas.add(new Replica(COST, kind));
    }
    replicas.forEach(Replica::listening);
    client = Client.of(kind, replicas, idempotent);
    calls = new Calls(client.caller(), DEADLINE);
  }

  static void restart(Report report) {
    compare(report, false, Faults::restartEach);
  }

  static void kill(Report report) {
    compare(report, true, faults -> faults.loseOne(Replica::close));
  }

  static void freeze(Report report) {
    compare(report, true, faults -> faults.loseOne(Replica::freeze));
  }

  @Override
  public void close() {
    client.close();
    replicas.forEach(Replica::close);
  }

  private static void compare(Report report, boolean idempotent, Consumer<Faults> events) {
    List<Ended> ours = run(Kind.OURS, idempotent, events);
    List<Ended> grpc = run(Kind.GRPC, idempotent, events);
    Predicate<Ended> failed = call -> call.failure() != null;
    report.judge(
        "Failed calls",
        count(ours, failed),
        count(grpc, failed),
        "0",
        ours.stream().noneMatch(failed));
    report.judge(
        "Wrong replies",
        count(ours, Ended::wrong),
        count(grpc, Ended::wrong),
        "0",
        ours.stream().noneMatch(Ended::wrong));
    report.show("The slowest call, ms", slowest(ours), slowest(grpc));
  }

  private static List<Ended> run(Kind kind, boolean idempotent, Consumer<Faults> events) {
    try (Faults faults = new Faults(kind, idempotent)) {
      faults.underLoad(() -> faults.replicas.forEach(faults::awaitAnswer));
      Calls.allRight(faults.calls.finish());
      faults.underLoad(() -> events.accept(faults));
      List<Ended> ended = faults.calls.finish();
      ended.stream()
          .filter(call -> call.failure() != null)
          .limit(3)
          .forEach(call -> System.err.println("services: " + kind + ": " + call.failure()));
      return ended;
    }
  }

  private static String count(List<Ended> calls, Predicate<Ended> which) {
    return number((double) calls.stream().filter(which).count()) + " of " + number(calls.size());
  }

  private static String slowest(List<Ended> calls) {
    return number(calls.stream().mapToDouble(Ended::millis).max().orElseThrow());
  }

  private void underLoad(Runnable events) {
    AtomicBoolean goesOn = new AtomicBoolean(true);
    CompletableFuture<Void> load =
        CompletableFuture.runAsync(
            () -> calls.arrive(PER_SECOND, goesOn::get), task -> new Thread(task).start());
    try {
      events.run();
    } finally {
      goesOn.set(false);
      load.join();
    }
  }

  private void restartEach() {
    for (int i = 0; i < replicas.size(); i++) {
      fillQueues();
      replicas.get(i).stop();
      replicas.set(i, replicas.get(i).successor());
      awaitAnswer(replicas.get(i).listening());
    }
  }

  private void loseOne(Consumer<Replica> fault) {
    fillQueues();
    fault.accept(replicas.get(0));
    Model.waitFor(AFTERMATH);
  }

  /** So that the next event surely meets calls that are running, and calls that wait. */
  private void fillQueues() {
    for (int i = 0; i < BURST; i++) {
      var unused = calls.start();
    }
    Model.waitFor(COST.multipliedBy(2));
  }

  private void awaitAnswer(Replica replica) {
    long endNs = System.nanoTime() + PATIENCE.toNanos();
    while (!calls.wasAnsweredBy(replica)) {
      if (System.nanoTime() - endNs > 0) {
        throw new IllegalStateException("a replica that listens got no call in " + PATIENCE);
      }
      Model.waitFor(Duration.ofMillis(50));
    }
  }
}
