package io.tensorferry.actors.internal.loop;

import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/**
 * Runs work that may never return, such as a look-up or a read from a dead file server. The key
 * says what the work waits for. Each key has threads of its own, so that what hangs holds up only
 * the work that would hang too. Thread-safe.
 */
public final class KeyedExecutor {
  private final Executor threads;
  private final int maxThreads;
  private final int maxWaiting;

  /** Only the keys that have work. Guarded by this. */
  private final Map<Object, Work> work = new HashMap<>();

  private static final class Work {
    final Set<Runnable> waiting = new LinkedHashSet<>();
    int running;

    Runnable takeOldest() {
      Iterator<Runnable> tasks = waiting.iterator();
      Runnable oldest = tasks.next();
      tasks.remove();
      return oldest;
    }
  }

  /**
   * The limits are for each key. Past {@code maxWaiting} the oldest task is dropped.
   *
   * @param threads starts each task at once
   */
  KeyedExecutor(Executor threads, int maxThreads, int maxWaiting) {
    this.threads = threads;
    this.maxThreads = maxThreads;
    this.maxWaiting = maxWaiting;
  }

  public Executor forKey(Object key) {
    return task -> execute(key, task);
  }

  public synchronized void execute(Object key, Runnable task) {
    Work ofKey = work.getOrDefault(key, new Work());
    if (ofKey.running < maxThreads) {
      threads.execute(() -> runAll(key, ofKey, task));
      ofKey.running++;
      work.put(key, ofKey);
    } else if (ofKey.waiting.add(task) && ofKey.waiting.size() > maxWaiting) {
      ofKey.takeOldest();
    }
  }

  /** Drops a task unless it has begun. */
  public synchronized void cancel(Object key, Runnable task) {
    Work ofKey = work.get(key);
    if (ofKey != null) {
      ofKey.waiting.remove(task);
    }
  }

  private void runAll(Object key, Work ofKey, Runnable first) {
    for (Runnable task = first; task != null; task = next(key, ofKey)) {
      try {
        task.run();
      } catch (RuntimeException | Error e) {
        Thread thread = Thread.currentThread();
        thread.getUncaughtExceptionHandler().uncaughtException(thread, e);
      }
    }
  }

  private synchronized @Nullable Runnable next(Object key, Work ofKey) {
    if (!ofKey.waiting.isEmpty()) {
      return ofKey.takeOldest();
    }
    if (--ofKey.running == 0) {
      work.remove(key);
    }
    return null;
  }
}
