package io.tensorferry.services;

import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** A request, from its arrival to its one ending. It has one owner: the queue, or a run. */
final class Job {
  final Caller caller;
  final Route route;
  final TensorMessage request;
  final long arrivedNs;

  /** Null without batching. */
  Batches.@Nullable Shape shape;

  long rows = 1;

  /** When it stops waiting for its batch to fill. */
  long dueNs;

  /** Its expected share of a run. */
  long costNs;

  /** If it found the server free, how many runs had started by then. */
  long foundFreeAfter = -1;

  /** Whether a handler has seen it, in a batch that failed. */
  boolean ran;

  Job(Caller caller, Route route, TensorMessage request, long arrivedNs) {
    this.caller = caller;
    this.route = route;
    this.request = request;
    this.arrivedNs = arrivedNs;
    dueNs = arrivedNs;
    caller.open.incrementAndGet();
  }

  boolean isCancelled() {
    return Requests.isCancelled(request);
  }

  long timeLeftNs() {
    return Requests.timeLeft(request).map(Duration::toNanos).orElse(Long.MAX_VALUE);
  }

  /** Takes over a reply that {@link Requests#reply} has made. */
  void reply(TensorMessage reply) {
    // Before the send, since a block with another handle to it would be copied.
    request.close();
    if (isCancelled()) {
      reply.close();
      count(Route.Ending.LATE);
    } else {
      count(Route.Ending.OK);
      caller.reply(request, reply);
    }
    caller.open.decrementAndGet();
  }

  /** Fails it before its run, or its next one. */
  void refuse(Code code, String reason) {
    fail(ran ? Code.INTERNAL : code, reason);
  }

  void fail(Code code, String reason) {
    count(Route.Ending.valueOf(code.name()));
    caller.fail(request, code, reason);
    caller.open.decrementAndGet();
  }

  /** Ends it with no reply, since nobody waits for one. */
  void drop() {
    request.close();
    forget();
  }

  /** Like {@link #drop}, but leaves the request open for a handler that still has it. */
  void forget() {
    count(ran ? Route.Ending.LATE : Route.Ending.DROPPED);
    caller.open.decrementAndGet();
  }

  private void count(Route.Ending ending) {
    route.count(ending).incrementAndGet();
  }
}
