package io.tensorferry.benchmarks.services;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Makes calls that are all different, checks each reply, and keeps how each ended. */
final class Calls {
  private static final AtomicLong NUMBERS = new AtomicLong();

  /** A call that failed has no reply and no process. */
  record Ended(long startNs, long endNs, long process, boolean wrong, @Nullable Throwable failure) {
    boolean isRight() {
      return failure == null && !wrong;
    }

    double millis() {
      return (endNs - startNs) / 1e6;
    }
  }

  private final Caller caller;
  private final Duration timeout;
  private final Queue<CompletableFuture<Ended>> all = new ConcurrentLinkedQueue<>();

  Calls(Caller caller, Duration timeout) {
    this.caller = caller;
    this.timeout = timeout;
  }

  /** The calls, if all were answered rightly. */
  static List<Ended> allRight(List<Ended> calls) {
    for (Ended call : calls) {
      if (!call.isRight()) {
        throw new IllegalStateException(
            call.wrong() ? "a reply was wrong" : "a call failed: " + call.failure());
      }
    }
    return calls;
  }

  CompletableFuture<Ended> start() {
    long number = NUMBERS.incrementAndGet();
    long startNs = System.nanoTime();
    CompletableFuture<Ended> ended =
        caller
            .call(Model.request(number), timeout)
            .handle(
                (reply, failure) -> {
                  boolean right = reply != null && Model.isReplyTo(number, reply);
                  long process = right ? Model.processOf(reply) : 0;
                  boolean wrong = failure == null && !right;
                  return new Ended(startNs, System.nanoTime(), process, wrong, failure);
                });
    all.add(ended);
    return ended;
  }

  /** Starts calls at seeded random times, whatever becomes of earlier ones. */
  void arrive(double perSecond, BooleanSupplier goesOn) {
    SplittableRandom random = new SplittableRandom(1);
    for (long nextNs = System.nanoTime(); goesOn.getAsBoolean(); Model.waitUntil(nextNs)) {
      var unused = start();
      nextNs += (long) (random.nextExponential() * 1e9 / perSecond);
    }
  }

  /** One call at a time, each started by the thread that ended the last. */
  CompletableFuture<Void> oneAtATime(long endNs) {
    CompletableFuture<Void> done = new CompletableFuture<>();
    goOn(endNs, done);
    return done;
  }

  boolean wasAnsweredBy(Replica replica) {
    return all.stream().anyMatch(call -> call.isDone() && call.join().process() == replica.pid());
  }

  /** Waits for the calls so far, and forgets them. One that outlasts its timeout is an error. */
  List<Ended> finish() {
    List<Ended> ended = new ArrayList<>();
    long patienceMs = timeout.plusSeconds(10).toMillis();
    Stream.generate(all::poll)
        .takeWhile(call -> call != null)
        .forEach(call -> ended.add(call.orTimeout(patienceMs, TimeUnit.MILLISECONDS).join()));
    return ended;
  }

  private void goOn(long endNs, CompletableFuture<Void> done) {
    while (System.nanoTime() - endNs < 0) {
      CompletableFuture<Ended> call = start();
      if (!call.isDone()) {
        var unused =
            call.thenRun(() -> goOn(endNs, done))
                .exceptionally(
                    failure -> {
                      done.completeExceptionally(failure);
                      return null;
                    });
        return;
      }
    }
    done.complete(null);
  }
}
