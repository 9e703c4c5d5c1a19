package io.tensorferry.services;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.tensorferry.actors.RequestFailedException.Code;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Decides which requests run, when, and which are refused. It has no clock and runs no handler.
 * Thread-safe.
 *
 * <p>Under overload a plain queue starts each request just before its deadline, and so answers none
 * in time. This one refuses what the method's recent run times say would be late. A request that
 * finds the server free always runs, so those times cannot stay wrong.
 */
final class Scheduler {
  /** Work is accepted only with this much of its expected time left, since run times vary. */
  private static final double MARGIN = 1.25;

  /** A search for cancelled jobs reads the whole queue, so not every refusal may start one. */
  private static final long SWEEP_INTERVAL_NS = 1_000_000;

  private final int concurrency;
  private final int maxQueued;
  private final FairQueue queue = new FairQueue();

  /** The parts of batches that failed. They have had their wait, so they come first. */
  private final ArrayDeque<List<Job>> retries = new ArrayDeque<>();

  /** Oldest first. */
  private final Set<Run> running = new LinkedHashSet<>();

  private final Runner runner;
  private long starts;
  private long sweptNs;
  private boolean closed;

  Scheduler(int concurrency, int maxQueued, Runner runner, long nowNs) {
    this.concurrency = concurrency;
    this.maxQueued = maxQueued;
    this.runner = runner;
    sweptNs = nowNs - SWEEP_INTERVAL_NS;
  }

  /** Takes the job over. Returns a run for the caller to start, if one can. */
  synchronized @Nullable Run offer(Job job) {
    long nowNs = job.arrivedNs;
    boolean free = running.size() < concurrency;
    if (closed) {
      job.refuse(Code.UNAVAILABLE, "the server has stopped");
      return null;
    }
    if (free && job.shape == null && queued() == 0) {
      return begin(List.of(job), nowNs);
    }
    ServiceMethod method = job.route.method;
    long runNs = job.route.times.estimateNs();
    // As if every batch were full: they are when the queue is long, and only then does it matter.
    job.costNs = job.shape == null ? runNs : runNs / method.maxRows * job.rows;
    // At most half of the time to spare, for the timer and the reply are not instant.
    job.dueNs += Math.min(method.maxDelayNs, Math.max(0, job.timeLeftNs() - runNs) / 2);
    if (free) {
      job.foundFreeAfter = starts;
    } else if (wouldBeLate(job, runNs) && (!sweepIfDue(nowNs) || wouldBeLate(job, runNs))) {
      turnDown(job);
      return null;
    }
    queue.add(job);
    Run run = next(nowNs);
    if (queue.size() > maxQueued && (!sweepIfDue(nowNs) || queue.size() > maxQueued)) {
      queue
          .takeSurplus(job.caller)
          .refuse(
              Code.OVERLOADED,
              "the server's queue of %d is full: call less often, add replicas or raise maxQueued"
                  .formatted(maxQueued));
    }
    return run;
  }

  /** A run for the caller to start, if one can. */
  synchronized @Nullable Run next(long nowNs) {
    while (running.size() < concurrency && !retries.isEmpty()) {
      List<Job> jobs = new ArrayList<>(retries.remove());
      jobs.removeIf(Scheduler::dropIfCancelled);
      if (!jobs.isEmpty()) {
        return begin(jobs, nowNs);
      }
    }
    if (running.size() == concurrency || queue.size() == 0) {
      return null;
    }
    List<Job> jobs = queue.takeRun(nowNs, queue.size() > maxQueued, this::discard);
    if (!jobs.isEmpty()) {
      return begin(jobs, nowNs);
    }
    if (queue.size() > 0) {
      runner.wakeAt(nowNs + queue.untilDueNs(nowNs));
    }
    return null;
  }

  /** Frees the run's place. Only a success says how long the method takes. */
  synchronized void onEnded(Run run, long runNs, boolean succeeded) {
    running.remove(run);
    if (succeeded) {
      run.route.times.add(runNs);
    }
  }

  /** Takes over the jobs of a batch that failed, to run each half alone. */
  synchronized void retryInHalves(Run run) {
    List<Job> jobs = run.jobs;
    retries.addFirst(jobs.subList(jobs.size() / 2, jobs.size()));
    retries.addFirst(jobs.subList(0, jobs.size() / 2));
    running.remove(run);
    if (closed) {
      close();
    }
  }

  /** Drops the queued jobs that nobody waits for, and refuses those that have too little time. */
  synchronized void sweep() {
    queue.takeAll(this::isHopeless).forEach(Scheduler::turnDown);
  }

  /** Refuses what is queued, and all that follows. */
  synchronized void close() {
    closed = true;
    List<Job> jobs = queue.takeAll(job -> true);
    retries.forEach(jobs::addAll);
    retries.clear();
    jobs.forEach(job -> job.refuse(Code.UNAVAILABLE, "the server has stopped"));
  }

  synchronized int queued() {
    int count = queue.size();
    for (List<Job> jobs : retries) {
      count += jobs.size();
    }
    return count;
  }

  synchronized List<Run> running() {
    return List.copyOf(running);
  }

  private Run begin(List<Job> jobs, long nowNs) {
    Run run = new Run(runner, jobs, nowNs);
    running.add(run);
    starts++;
    return run;
  }

  private boolean wouldBeLate(Job job, long runNs) {
    Run oldest = running.iterator().next();
    long restNs = oldest.route.times.estimateNs() - (job.arrivedNs - oldest.startedNs);
    // The others of its own batch do not come before it.
    long aheadNs = queue.costAheadNs(job) - (runNs - job.costNs);
    long waitNs = Math.max(0, restNs) + Math.max(0, aheadNs) / concurrency;
    return MARGIN * (waitNs + runNs) > job.timeLeftNs();
  }

  private boolean sweepIfDue(long nowNs) {
    if (nowNs - sweptNs < SWEEP_INTERVAL_NS) {
      return false;
    }
    sweptNs = nowNs;
    sweep();
    return true;
  }

  private boolean isHopeless(Job job) {
    return job.isCancelled()
        || (job.foundFreeAfter != starts
            && MARGIN * job.route.times.estimateNs() > job.timeLeftNs());
  }

  private boolean discard(Job job) {
    boolean hopeless = isHopeless(job);
    if (hopeless) {
      turnDown(job);
    }
    return hopeless;
  }

  private static boolean dropIfCancelled(Job job) {
    boolean cancelled = job.isCancelled();
    if (cancelled) {
      job.drop();
    }
    return cancelled;
  }

  private static void turnDown(Job job) {
    if (!dropIfCancelled(job)) {
      job.refuse(
          Code.OVERLOADED,
          "the server is too busy to answer within "
              + NANOSECONDS.toMillis(job.timeLeftNs())
              + " ms, at "
              + NANOSECONDS.toMillis(job.route.times.estimateNs())
              + " ms a run: call less often, add replicas or allow more time");
    }
  }
}
