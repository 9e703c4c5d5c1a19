package io.tensorferry.cluster;

import akka.actor.Address;
import akka.actor.Cancellable;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** The source's part in a broadcast. In the broadcasts' actor. */
final class Origin {
  private static final String NO_WORD =
      "it had not confirmed by the timeout, and may or may not have the message: allow longer";

  private final Cargo cargo;
  private final CompletableFuture<Broadcast.Report> report;
  private final Feed feed;
  private final Cancellable deadline;
  private boolean ended;

  Origin(Broadcasts hub, Waybill waybill, Cargo cargo, CompletableFuture<Broadcast.Report> report) {
    this.cargo = cargo;
    this.report = report;
    feed = new Feed(hub, waybill, cargo, news -> check());
    deadline = hub.after(waybill.remaining(), this::end);
  }

  void start() {
    feed.provide(cargo.byteSize());
    feed.resume();
    check();
  }

  void end() {
    if (!ended) {
      ended = true;
      deadline.cancel();
      feed.stop();
      cargo.release();
    }
    // The report tells the caller that it may write to its memory again.
    if (!feed.usesMemory()) {
      Map<Address, String> outcomes = new LinkedHashMap<>();
      feed.waybill.route().forEach(to -> outcomes.put(to, feed.outcomes.getOrDefault(to, NO_WORD)));
      report.complete(new Broadcast.Report(outcomes, feed.sentBytes()));
    }
  }

  private void check() {
    if (ended || feed.isSettled()) {
      end();
    }
  }
}
