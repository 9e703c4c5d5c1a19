package io.tensorferry.actors.internal.loop;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/** One actor system's event loops and background threads. Thread-safe. */
public final class Threads {
  private static final int BACKGROUND_THREADS = 8;
  private static final int MAX_QUEUED_HANDSHAKES = 8192;

  /** Enough for idle threads to end. A look-up or a read holds nothing that must be freed. */
  private static final Duration PATIENCE_WITH_HUNG = Duration.ofMillis(500);

  public final ThreadPoolExecutor background;

  /** Name look-ups, and the first reading of credentials. */
  public final KeyedExecutor lookUps;

  /** Work that any stranger can cause, and that reads credentials. */
  public final KeyedExecutor handshakes;

  private final String systemName;
  private final ThreadPoolExecutor mayHang;
  private final Set<Thread> backgroundThreads = weakSet();
  private final Set<Thread> threadsThatMayHang = weakSet();
  private final List<EventLoop> loops = new ArrayList<>();
  private final AtomicLong names = new AtomicLong();
  private final AtomicLong loopTurn = new AtomicLong();

  /** One thread for each GPU that has work. */
  private final ExecutorService gpuWork =
      Executors.newCachedThreadPool(work -> newThread(work, backgroundThreads));

  /** Holds nothing until {@link #createLoops}, so that a bad setting leaves nothing behind. */
  public Threads(String systemName) {
    this.systemName = systemName;
    background =
        newExecutor(
            BACKGROUND_THREADS, BACKGROUND_THREADS, new LinkedBlockingQueue<>(), backgroundThreads);
    mayHang = newExecutor(0, Integer.MAX_VALUE, new SynchronousQueue<>(), threadsThatMayHang);
    // The JDK looks a name up once at a time anyway, and a channel that ends cancels its task.
    lookUps = new KeyedExecutor(mayHang, 1, Integer.MAX_VALUE);
    // The oldest goes, as with a listener's connections. Its own then passes its deadline.
    handshakes = new KeyedExecutor(mayHang, BACKGROUND_THREADS, MAX_QUEUED_HANDSHAKES);
  }

  public List<Loop> createLoops(int loopCount, Duration spin) {
    for (int i = 0; i < loopCount; i++) {
      loops.add(newLoop(i, spin.toNanos()));
    }
    return List.copyOf(loops);
  }

  public void start() {
    loops.forEach(EventLoop::start);
  }

  public Loop firstLoop() {
    return loops.get(0);
  }

  public Loop nextLoop() {
    return loops.get((int) (loopTurn.getAndIncrement() % loops.size()));
  }

  /** Runs {@code work} on a thread of its own, and hands it the test of whether to stop. */
  public void startGpuWork(Consumer<BooleanSupplier> work) {
    gpuWork.execute(() -> work.accept(gpuWork::isShutdown));
  }

  public void warnIfBlocked() {
    loops.forEach(EventLoop::warnIfBlocked);
  }

  /** Ends every thread, and waits up to {@code patience} for each loop and for the rest. */
  public void stop(Duration patience) throws InterruptedException {
    for (EventLoop loop : loops) {
      loop.stop(patience);
    }
    background.shutdown();
    mayHang.shutdown();
    gpuWork.shutdown();
    join(backgroundThreads, patience);
    join(threadsThatMayHang, PATIENCE_WITH_HUNG);
  }

  private static void join(Set<Thread> threads, Duration patience) throws InterruptedException {
    long deadlineNs = System.nanoTime() + patience.toNanos();
    for (Thread thread : threads.toArray(new Thread[0])) {
      TimeUnit.NANOSECONDS.timedJoin(thread, deadlineNs - System.nanoTime());
    }
  }

  private static Set<Thread> weakSet() {
    return Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));
  }

  private EventLoop newLoop(int index, long spinNs) {
    try {
      return new EventLoop(
          systemName + "-tensorferry-loop-" + index,
          "tensorferry.loop-" + index,
          spinNs,
          background);
    } catch (IOException e) {
      throw new UncheckedIOException("cannot start an event loop: check `ulimit -n`", e);
    }
  }

  private ThreadPoolExecutor newExecutor(
      int core, int max, BlockingQueue<Runnable> queue, Set<Thread> group) {
    ThreadPoolExecutor executor =
        new ThreadPoolExecutor(
            core, max, 10, TimeUnit.SECONDS, queue, work -> newThread(work, group));
    executor.allowCoreThreadTimeOut(true);
    return executor;
  }

  private Thread newThread(Runnable work, Set<Thread> group) {
    Thread thread =
        new Thread(work, systemName + "-tensorferry-background-" + names.incrementAndGet());
    thread.setDaemon(true);
    thread.setUncaughtExceptionHandler(
        (failed, e) -> {
          // A result that comes after its loop has stopped has nobody to go to.
          if (!(e instanceof RejectedExecutionException)) {
            Logs.EXTENSION.error("{} failed", failed.getName(), e);
          }
        });
    group.add(thread);
    return thread;
  }
}
