package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.tensors.TensorMessage;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One call of a handler, for one job or a batch. It owns the jobs until its one end. */
final class Run {
  final List<Job> jobs;
  final Route route;
  final long startedNs;

  /** When the server first saw that nobody waits for it. Only the server's actor touches it. */
  @Nullable Long unwantedSinceNs;

  private final Runner runner;
  private boolean ended;

  /** What the handler was given. */
  private volatile @Nullable TensorMessage input;

  Run(Runner runner, List<Job> jobs, long startedNs) {
    this.runner = runner;
    this.jobs = jobs;
    this.startedNs = startedNs;
    route = jobs.get(0).route;
  }

  void start() {
    try {
      // Under the lock, so that no other thread ends the jobs while they are read.
      synchronized (this) {
        if (ended) {
          return;
        }
        input = jobs.size() == 1 ? jobs.get(0).request : Batches.join(runner.pool, jobs);
        jobs.forEach(this::onStarted);
      }
      if (route.actorStopped) {
        throw new IllegalStateException("the actor has stopped");
      }
      route.method.starter.start(this, requireNonNull(input));
    } catch (Throwable e) { // Also an Error, or the run would hold its place for good.
      end(null, e);
    }
  }

  /** The handler has let go of its input. This takes over {@code result}. Any thread. */
  void end(@Nullable TensorMessage result, @Nullable Throwable thrown) {
    if (!claim()) {
      closeWith(result);
      return;
    }
    long runNs = System.nanoTime() - startedNs;
    for (Route.Observer observer : route.observers.values()) {
      observer.ran(jobs.stream().mapToLong(job -> job.rows).sum(), runNs);
    }
    List<TensorMessage> replies = null;
    Failure failure = null;
    try {
      failure = Failure.of(result, thrown);
      if (failure == null) {
        replies = repliesFrom(requireNonNull(result));
      }
    } catch (RuntimeException e) {
      failure = Failure.of(null, e);
    }
    closeWith(result);
    // Its place is free before any reply leaves, or a caller's next request would have to queue.
    if (replies != null) {
      runner.scheduler.onEnded(this, runNs, true);
      for (int i = 0; i < replies.size(); i++) {
        jobs.get(i).reply(replies.get(i));
      }
    } else {
      fail(requireNonNull(failure));
    }
    runner.startDue();
  }

  /** Ends it while the handler may still use its input, which a later {@link #end} then closes. */
  void abandon() {
    if (!claim()) {
      return;
    }
    runner.scheduler.onEnded(this, 0, false);
    TensorMessage held = input;
    for (Job job : jobs) {
      if (job.request == held) {
        keep(held);
        job.forget();
      } else {
        job.refuse(Code.UNAVAILABLE, "the server gave up on " + route);
      }
    }
    runner.startDue();
  }

  private static void keep(TensorMessage request) {
    try {
      request.keep();
    } catch (IllegalStateException closedByHandler) {
      // Then it holds none of the channel's budget anyway.
    }
  }

  private synchronized boolean claim() {
    boolean first = !ended;
    ended = true;
    return first;
  }

  private void onStarted(Job job) {
    if (!job.ran) {
      job.ran = true;
      for (Route.Observer observer : route.observers.values()) {
        observer.waited(startedNs - job.arrivedNs);
      }
    }
  }

  private List<TensorMessage> repliesFrom(TensorMessage result) {
    return route.method.maxRows == 0
        ? List.of(Requests.reply(jobs.get(0).request, result))
        : Batches.split(result, jobs);
  }

  private void fail(Failure failure) {
    // Also a batch's: if its halves succeed, nothing else shows why the server is slow.
    if (failure.unexpected() != null) {
      runner.logFailure(route, failure.unexpected());
    }
    if (jobs.size() > 1) {
      runner.scheduler.retryInHalves(this);
      return;
    }
    runner.scheduler.onEnded(this, 0, false);
    jobs.get(0).fail(failure.code(), failure.reason());
  }

  private void closeWith(@Nullable TensorMessage result) {
    if (result != null) {
      result.close();
    }
    TensorMessage given = input;
    if (given != null) {
      given.close();
    }
  }
}
