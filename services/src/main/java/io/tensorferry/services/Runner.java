package io.tensorferry.services;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.atomic.AtomicLong;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Starts the scheduler's runs, each on the kind of thread that its method needs. Thread-safe. */
final class Runner {
  static final Logger LOG = LoggerFactory.getLogger(ServiceServer.class);

  /** A client that sends bad requests must not fill the log. */
  private static final long LOG_INTERVAL_NS = SECONDS.toNanos(1);

  final TensorPool pool;
  final Scheduler scheduler;

  private final Executor dispatcher;
  private final ExecutorService threads;

  /** For batches' delays, since Akka's scheduler ticks only every 10 ms. */
  private final ScheduledExecutorService timer;

  private final AtomicLong loggedNs = new AtomicLong(System.nanoTime() - LOG_INTERVAL_NS);

  /** When the timer fires next, unless that is past. Under the scheduler's lock. */
  private long wakeNs = System.nanoTime();

  Runner(ActorSystem<?> system, String name, int concurrency, int maxQueued) {
    pool = Tensorferry.get(system).pool();
    scheduler = new Scheduler(concurrency, maxQueued, this, System.nanoTime());
    dispatcher = system.executionContext();
    Duration spin = system.settings().config().getDuration("tensorferry.spin");
    threads = HandlerThreads.create(system.name() + "-" + name + "-handler-", concurrency, spin);
    timer =
        Executors.newSingleThreadScheduledExecutor(
            HandlerThreads.named(system.name() + "-" + name + "-timer-"));
  }

  /** Takes the job over. Only for the server's actor, whose thread a quick handler then uses. */
  void offer(Job job) {
    Run run = scheduler.offer(job);
    if (run == null) {
      return;
    }
    if (job.shape != null) {
      // It may be the end of more than one wait, and a batch's copy must not hold arrivals up.
      startElsewhere(run);
      startDue();
    } else if (run.route.method.blocks) {
      startElsewhere(run);
    } else {
      run.start();
    }
  }

  /** Starts all that can run. None runs on this thread, which may be an event loop. */
  void startDue() {
    for (Run run; (run = scheduler.next(System.nanoTime())) != null; ) {
      startElsewhere(run);
    }
  }

  /** Only for the scheduler. */
  void wakeAt(long dueNs) {
    long nowNs = System.nanoTime();
    if (wakeNs - nowNs <= 0 || dueNs - wakeNs < 0) {
      wakeNs = dueNs;
      var unused = timer.schedule(this::startDue, dueNs - nowNs, NANOSECONDS);
    }
  }

  void logFailure(Object of, Throwable cause) {
    long nowNs = System.nanoTime();
    long lastNs = loggedNs.get();
    if (nowNs - lastNs >= LOG_INTERVAL_NS && loggedNs.compareAndSet(lastNs, nowNs)) {
      LOG.warn("A call of {} failed", of, printable(cause, 8));
    }
  }

  /** Refuses what is queued, gives up on what runs, and interrupts it if it blocks. */
  void close() {
    scheduler.close();
    scheduler.running().forEach(Run::abandon);
    timer.shutdownNow();
    threads.shutdownNow();
  }

  private void startElsewhere(Run run) {
    try {
      (run.route.method.blocks ? threads : dispatcher).execute(run::start);
    } catch (RejectedExecutionException | OutOfMemoryError noThread) {
      run.end(null, noThread);
    }
  }

  /** A copy for the log, since an exception's message may quote the request. */
  private static Throwable printable(Throwable thrown, int depth) {
    Throwable cause = thrown.getCause();
    Throwable copy =
        new Throwable(
            Text.reason(thrown.toString()),
            cause == null || depth == 0 ? null : printable(cause, depth - 1));
    copy.setStackTrace(thrown.getStackTrace());
    return copy;
  }
}
