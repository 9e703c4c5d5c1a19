package io.tensorferry.services.internal.client;

import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.RequestFailedException.Kind;
import io.tensorferry.services.internal.client.Replica.Standing;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/**
 * One call, from its first attempt to its result. It runs in whichever thread has news for it, so
 * that it adds no thread hop to an ask. Safe on any thread.
 */
public final class Call {
  /** A request that kills or hangs its replica must not do that to all of them. */
  private static final int MAX_RUNS = 3;

  private static final long MIN_PAUSE_NS = TimeUnit.MILLISECONDS.toNanos(20);
  private static final long MAX_PAUSE_NS = TimeUnit.SECONDS.toNanos(1);

  final Pace pace;
  final long timeoutNs;

  private final Router router;
  private final boolean idempotent;
  private final long startNs = System.nanoTime();
  private final CompletableFuture<TensorMessage> result = new CompletableFuture<>();

  /** Used only under the lock, and closed as {@link #done} is set. */
  private final TensorMessage request;

  private final List<Attempt> open = new ArrayList<>(1);

  /** Where it has been since its last pause. */
  private final List<Connection> tried = new ArrayList<>(1);

  private boolean sent;
  private boolean done;
  private long pauseNs;
  private long pauseEndNs = startNs;

  /** The attempts that failed, but may have run. */
  private int runs;

  /** The latest failure, of those that may have run if there are any. */
  private @Nullable RequestFailedException lastFailure;

  private Call(
      Router router, Pace pace, TensorMessage request, long timeoutNs, boolean idempotent) {
    this.router = router;
    this.pace = pace;
    this.request = request;
    this.timeoutNs = timeoutNs;
    this.idempotent = idempotent;
  }

  /** Takes the request over. */
  public static CompletableFuture<TensorMessage> start(
      Router router, Pace pace, TensorMessage request, long timeoutNs, boolean idempotent) {
    Call call = new Call(router, pace, request, timeoutNs, idempotent);
    if (!call.send(Standing.ASIDE, call.startNs)) {
      call.await(call.startNs);
    }
    // The caller may cancel or complete it too.
    var unused =
        call.result.handle(
            (reply, failure) ->
                call.end(
                    failure == null && !call.isDone() ? new CancellationException() : failure));
    return call.result;
  }

  /** Its wait for a replica may be over. */
  void wake(long nowNs) {
    synchronized (this) {
      if (nowNs - pauseEndNs >= 0) {
        tried.clear();
      }
    }
    if (!send(Standing.ASIDE, nowNs)) {
      await(nowNs);
    }
  }

  /** Asks another replica too, since the silent one may only be slow. The first reply counts. */
  void onStuck(long nowNs) {
    boolean allStuck;
    synchronized (this) {
      allStuck =
          idempotent
              && !open.isEmpty()
              && runs + open.size() < MAX_RUNS
              && open.stream().allMatch(attempt -> attempt.stuck);
      if (allStuck && nowNs - pauseEndNs >= 0) {
        // Those that have refused it may be all that is left.
        tried.clear();
        open.forEach(attempt -> tried.add(attempt.connection));
        startPause(nowNs);
      }
    }
    if (allStuck) {
      send(Standing.FULL, nowNs);
    }
  }

  /** Says false if it has no time left, or no replica of at least that standing is untried. */
  private boolean send(Standing worst, long nowNs) {
    Attempt attempt;
    CompletableFuture<TensorMessage> reply;
    synchronized (this) {
      if (done) {
        return true;
      }
      long leftNs = Math.min(timeoutNs, timeoutNs - (nowNs - startNs));
      attempt = leftNs > 0 ? router.begin(this, tried, worst, nowNs) : null;
      if (attempt == null) {
        return false;
      }
      if (sent) {
        router.counts.retries.increment();
      }
      sent = true;
      tried.add(attempt.connection);
      open.add(attempt);
      reply = ask(attempt.connection, Duration.ofNanos(leftNs));
      attempt.reply = reply;
    }
    var unused =
        reply.handle(
            (message, failure) -> {
              onResult(attempt, message, failure);
              return null;
            });
    return true;
  }

  private CompletableFuture<TensorMessage> ask(Connection connection, Duration left) {
    try {
      if (!idempotent) {
        return router.asker.tryAsk(connection.channel, request, left);
      }
      // Our own handle keeps it from being handed over, to a replica that might write and then die.
      try (TensorMessage share = request.share()) {
        return router.asker.ask(connection.channel, share, left);
      }
    } catch (IllegalArgumentException | IllegalStateException e) {
      return CompletableFuture.failedFuture(
          RequestFailedException.of(Code.INVALID, "" + e.getMessage()));
    }
  }

  private void onResult(
      Attempt attempt, @Nullable TensorMessage reply, @Nullable Throwable failure) {
    long nowNs = System.nanoTime();
    router.end(attempt, failure, nowNs);
    synchronized (this) {
      open.remove(attempt);
    }
    if (reply != null) {
      if (!end(null) || !result.complete(reply)) {
        reply.close();
      }
    } else if (failure instanceof RequestFailedException failed) {
      onFailure(failed, nowNs);
    } else if (failure instanceof TimeoutException) {
      fail(timeout("no reply came from " + attempt.connection.replica.endpoint));
    }
  }

  private void onFailure(RequestFailedException failure, long nowNs) {
    RequestFailedException reported;
    boolean mayRunAgain;
    boolean othersAreOpen;
    synchronized (this) {
      // A refusal must not hide that an earlier attempt may have run.
      reported = failure.didNotRun() && runs > 0 && lastFailure != null ? lastFailure : failure;
      lastFailure = reported;
      runs += failure.didNotRun() ? 0 : 1;
      mayRunAgain = idempotent && runs < MAX_RUNS;
      othersAreOpen = !open.isEmpty();
    }
    boolean lost = failure.kind() == Kind.CHANNEL_CLOSED;
    if (failure.code() == Code.INVALID || failure.code() == Code.DEADLINE) {
      fail(failure);
    } else if (othersAreOpen) {
      // Those may yet be answered, and are sent on if they are stuck.
      if (!lost && !failure.didNotRun()) {
        fail(failure);
      }
    } else if (failure.code() == Code.UNAVAILABLE || (lost && mayRunAgain)) {
      if (!send(Standing.ASIDE, nowNs)) {
        startPause(nowNs);
        await(nowNs);
      }
    } else if (!(failure.didNotRun() || mayRunAgain)
        || !router.takeRetry()
        || !send(Standing.GOOD, nowNs)) {
      fail(reported);
    }
  }

  /** Until it is over, the call goes only where it has not been, such as to a new connection. */
  private synchronized void startPause(long nowNs) {
    pauseNs = Math.min(MAX_PAUSE_NS, Math.max(MIN_PAUSE_NS, 2 * pauseNs));
    pauseEndNs = nowNs + pauseNs;
  }

  private void await(long nowNs) {
    RequestFailedException refusal = nowNs - startNs < timeoutNs ? router.hold(this) : null;
    if (refusal == null && nowNs - startNs < timeoutNs) {
      return;
    }
    RequestFailedException last;
    synchronized (this) {
      last = lastFailure;
    }
    if (last != null && !last.didNotRun()) {
      fail(
          refusal == null
              ? timeout("no replica could be asked again after " + last.getMessage())
              : last);
    } else if (refusal != null) {
      fail(refusal);
    } else {
      fail(
          RequestFailedException.of(
              Code.UNAVAILABLE,
              "no replica took the call within "
                  + TimeUnit.NANOSECONDS.toMillis(timeoutNs)
                  + " ms: "
                  + (last == null ? router.whyNoReplica() : last.reason())));
    }
  }

  private TimeoutException timeout(String why) {
    return new TimeoutException(
        "the call's " + TimeUnit.NANOSECONDS.toMillis(timeoutNs) + " ms are up: " + why);
  }

  private void fail(Throwable failure) {
    if (end(failure)) {
      result.completeExceptionally(failure);
    }
  }

  private synchronized boolean isDone() {
    return done;
  }

  /** Lets go of the request and cancels what is open. Says false if the call had ended. */
  private boolean end(@Nullable Throwable failure) {
    List<Attempt> left;
    synchronized (this) {
      if (done) {
        return false;
      }
      done = true;
      request.close();
      left = open.isEmpty() ? List.of() : List.copyOf(open);
    }
    router.counts.onEnd(failure, System.nanoTime() - startNs);
    for (Attempt attempt : left) {
      if (attempt.reply != null) {
        attempt.reply.cancel(false);
      }
    }
    return true;
  }
}
