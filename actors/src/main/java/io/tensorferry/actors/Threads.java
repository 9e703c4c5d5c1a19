package io.tensorferry.actors;

import akka.actor.ActorRef;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.internal.EventLoop;
import io.tensorferry.actors.internal.Loop;
import io.tensorferry.actors.internal.LoopDispatcher;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiPredicate;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One actor system's event loops and background threads. Thread-safe. */
final class Threads {
  private static final Logger LOG = LoggerFactory.getLogger(Tensorferry.class);
  private static final int BACKGROUND_THREADS = 8;
  private static final int MAX_QUEUED_HANDSHAKES = 8192;

  final ThreadPoolExecutor background;

  /** Apart from the other background work, which a hung name server must not hold up. */
  final ThreadPoolExecutor lookUps;

  /** Apart too, since any stranger can cause this work. */
  final ThreadPoolExecutor handshakes;

  /** One thread for each GPU that has work. */
  private final ExecutorService gpuWork = Executors.newCachedThreadPool(this::newBackgroundThread);

  private final ActorSystem<?> system;
  private final Set<Thread> backgroundThreads =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));
  private final List<EventLoop> loops = new ArrayList<>();
  private final AtomicLong names = new AtomicLong();
  private final AtomicLong loopTurn = new AtomicLong();

  /** Holds nothing until {@link #createLoops}, so that a bad setting leaves nothing behind. */
  Threads(ActorSystem<?> system) {
    this.system = system;
    background = newExecutor(Integer.MAX_VALUE);
    lookUps = newExecutor(Integer.MAX_VALUE);
    handshakes = newExecutor(MAX_QUEUED_HANDSHAKES);
    // As with a listener's connections. One that has not been dropped already passes its deadline.
    handshakes.setRejectedExecutionHandler(new ThreadPoolExecutor.DiscardOldestPolicy());
  }

  void createLoops(int loopCount, Duration spin, BiPredicate<ActorRef, Object> answerLate) {
    for (int i = 0; i < loopCount; i++) {
      loops.add(newLoop(i, spin.toNanos(), answerLate));
    }
  }

  void start() {
    loops.forEach(EventLoop::start);
  }

  Loop firstLoop() {
    return loops.get(0);
  }

  Loop nextLoop() {
    return loops.get((int) (loopTurn.getAndIncrement() % loops.size()));
  }

  void startGpuWorker(GpuWorker worker) {
    gpuWork.execute(() -> worker.run(gpuWork::isShutdown));
  }

  void warnIfBlocked() {
    loops.forEach(EventLoop::warnIfBlocked);
  }

  /** Ends every thread, and waits up to {@code patience} for each. */
  void stop(Duration patience) throws InterruptedException {
    for (EventLoop loop : loops) {
      loop.stop(patience);
    }
    background.shutdown();
    lookUps.shutdown();
    handshakes.shutdown();
    gpuWork.shutdown();
    for (Thread thread : backgroundThreads.toArray(new Thread[0])) {
      thread.join(patience.toMillis());
    }
  }

  private EventLoop newLoop(int index, long spinNs, BiPredicate<ActorRef, Object> answerLate) {
    String dispatcherId = "tensorferry.loop-" + index;
    try {
      EventLoop loop =
          new EventLoop(
              system.name() + "-tensorferry-loop-" + index, dispatcherId, spinNs, background);
      LoopDispatcher.register(system.classicSystem().dispatchers(), dispatcherId, loop, answerLate);
      return loop;
    } catch (IOException e) {
      throw new UncheckedIOException("cannot start an event loop: check `ulimit -n`", e);
    }
  }

  private ThreadPoolExecutor newExecutor(int maxQueued) {
    ThreadPoolExecutor executor =
        new ThreadPoolExecutor(
            BACKGROUND_THREADS,
            BACKGROUND_THREADS,
            10,
            TimeUnit.SECONDS,
            new LinkedBlockingQueue<>(maxQueued),
            this::newBackgroundThread);
    executor.allowCoreThreadTimeOut(true);
    return executor;
  }

  private Thread newBackgroundThread(Runnable work) {
    Thread thread =
        new Thread(work, system.name() + "-tensorferry-background-" + names.incrementAndGet());
    thread.setDaemon(true);
    thread.setUncaughtExceptionHandler(
        (failed, e) -> {
          // A result that comes after its loop has stopped has nobody to go to.
          if (!(e instanceof RejectedExecutionException)) {
            LOG.error("{} failed", failed.getName(), e);
          }
        });
    backgroundThreads.add(thread);
    return thread;
  }
}
