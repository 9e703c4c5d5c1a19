package io.tensorferry.services;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.time.Duration;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** The threads on which handlers may block. */
final class HandlerThreads {
  private HandlerThreads() {}

  static ExecutorService create(String name, int count, Duration spin) {
    long spinNs = Runtime.getRuntime().availableProcessors() > 1 ? spin.toNanos() / 2 : 0;
    return new ThreadPoolExecutor(count, count, 0, SECONDS, new Tasks(spinNs), named(name));
  }

  static ThreadFactory named(String prefix) {
    AtomicInteger numbers = new AtomicInteger();
    return task -> {
      Thread thread = new Thread(task, prefix + numbers.incrementAndGet());
      thread.setDaemon(true);
      return thread;
    };
  }

  /** While tasks follow each other closely, one thread stays awake: a wake-up costs several. */
  @SuppressWarnings("serial")
  private static final class Tasks extends LinkedBlockingQueue<Runnable> {
    private final long spinNs;
    private final AtomicBoolean spinning = new AtomicBoolean();
    private volatile boolean expectsMore;

    Tasks(long spinNs) {
      this.spinNs = spinNs;
    }

    @Override
    @SuppressWarnings("ThreadPriorityCheck") // The thread that it waits for may need the processor.
    public Runnable take() throws InterruptedException {
      long startNs = System.nanoTime();
      if (expectsMore && spinning.compareAndSet(false, true)) {
        while (isEmpty() && System.nanoTime() - startNs < spinNs) {
          Thread.yield();
        }
        spinning.set(false);
      }
      Runnable task = super.take();
      expectsMore = System.nanoTime() - startNs < spinNs;
      return task;
    }
  }
}
