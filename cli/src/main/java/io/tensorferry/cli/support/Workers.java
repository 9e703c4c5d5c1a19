package io.tensorferry.cli.support;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * Runs a bounded number of blocking jobs at once, for one owning thread. None is interrupted, since
 * that would close its file, and none outlives the close.
 */
public final class Workers implements AutoCloseable {
  private static final Executor THREADS =
      Executors.newCachedThreadPool(
          job -> {
            Thread thread = new Thread(job, "files");
            thread.setDaemon(true);
            return thread;
          });

  private final int limit;
  private final Semaphore free;
  private final AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();

  public interface Job {
    void run() throws IOException;
  }

  public interface Action<T> {
    void run(T item) throws IOException;
  }

  public Workers(int limit) {
    this.limit = limit;
    free = new Semaphore(limit);
  }

  /** Returns once all are done. After a failure, no further item is begun. */
  public static <T> void forEach(List<T> items, int limit, Action<T> action) throws IOException {
    AtomicInteger next = new AtomicInteger();
    try (Workers workers = new Workers(limit)) {
      Job share =
          () -> {
            for (int i = next.getAndIncrement();
                i < items.size() && workers.failure.get() == null;
                i = next.getAndIncrement()) {
              action.run(items.get(i));
            }
          };
      for (int i = 0; i < Math.min(limit, items.size()); i++) {
        workers.start(share);
      }
    }
  }

  /** Waits until there is room for the job. */
  public void start(Job job) {
    free.acquireUninterruptibly();
    try {
      THREADS.execute(() -> run(job));
    } catch (OutOfMemoryError noThread) {
      run(job);
    }
  }

  /** Throws, once, what the first job to fail has thrown. */
  public void check() throws IOException {
    Throwable thrown = failure.getAndSet(null);
    if (thrown instanceof IOException e) {
      throw e;
    } else if (thrown instanceof RuntimeException e) {
      throw e;
    } else if (thrown instanceof Error e) {
      throw e;
    }
  }

  /** Waits for all jobs, and then {@linkplain #check checks} them. */
  @Override
  public void close() throws IOException {
    free.acquireUninterruptibly(limit);
    free.release(limit);
    check();
  }

  private void run(Job job) {
    try {
      job.run();
    } catch (IOException | RuntimeException | Error e) {
      failure.compareAndSet(null, e);
    } finally {
      free.release();
    }
  }
}
