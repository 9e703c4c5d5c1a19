package io.tensorferry.cluster.internal.broadcast;

import akka.actor.Address;
import akka.actor.Cancellable;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;

/** The source's part in a broadcast. In the broadcasts' actor. */
final class ChainSource {
  private static final String NO_WORD =
      "it had not confirmed by the timeout, and may or may not have the message: allow longer";

  private final MessageBytes memory;
  private final CompletableFuture<BroadcastResult> report;
  private final ChainSender sender;
  private final Cancellable deadline;
  private boolean ended;

  ChainSource(
      Broadcasts broadcasts,
      BroadcastHeader header,
      MessageBytes memory,
      CompletableFuture<BroadcastResult> report) {
    this.memory = memory;
    this.report = report;
    sender = new ChainSender(broadcasts, header, news -> check());
    deadline = broadcasts.after(header.remaining(), this::end);
  }

  void start() {
    sender.provide(memory, memory.byteSize());
    sender.resume();
    check();
  }

  void end() {
    if (!ended) {
      ended = true;
      deadline.cancel();
      sender.stop();
      memory.release();
    }
    // The report tells the caller that it may write to its memory again.
    if (!sender.usesMemory()) {
      Set<Address> delivered = new LinkedHashSet<>();
      Map<Address, String> failed = new LinkedHashMap<>();
      for (Address member : sender.header.route()) {
        String outcome = sender.outcomes.getOrDefault(member, NO_WORD);
        if (outcome.equals(Step.DELIVERED)) {
          delivered.add(member);
        } else {
          failed.put(member, outcome);
        }
      }
      report.complete(new BroadcastResult(delivered, failed, sender.sentBytes()));
    }
  }

  private void check() {
    if (ended || sender.isSettled()) {
      end();
    }
  }
}
