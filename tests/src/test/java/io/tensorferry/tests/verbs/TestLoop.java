package io.tensorferry.tests.verbs;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.io.IoSelector;
import java.io.IOException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectableChannel;
import java.nio.channels.SelectionKey;
import java.time.Duration;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReference;

/** An event loop on a thread of its own. Closing it fails the test if a callback threw. */
public final class TestLoop implements Poller, AutoCloseable {
  /** Only bounds a hang, so it is long enough for an emulated guest on a loaded machine. */
  public static final Duration PATIENCE = Duration.ofSeconds(60);

  private static final int TASKS_PER_TURN = 64;

  private final Queue<Runnable> tasks = new ConcurrentLinkedQueue<>();
  private final AtomicReference<Throwable> failure = new AtomicReference<>();
  private final IoSelector selector;
  private final Thread thread;
  private volatile boolean stopped;

  public TestLoop(String name) throws IOException {
    selector = new IoSelector(name, this);
    thread = new Thread(this::turnUntilStopped, name);
    thread.setDaemon(true);
    thread.start();
  }

  @Override
  public void execute(Runnable task) {
    tasks.add(task);
    selector.wakeUp();
  }

  @Override
  public SelectionKey register(SelectableChannel channel, int interest, Runnable onReady)
      throws ClosedChannelException {
    checkOnLoop();
    return selector.register(channel, interest, onReady);
  }

  @Override
  public Watch watch(int fd, Runnable onReadable) {
    return selector.watch(fd, onReadable);
  }

  /** Runs {@code task} on the loop, and returns or throws what it does. */
  public <T> T call(Callable<T> task) {
    var result = new FutureTask<>(task);
    execute(result);
    try {
      return result.get(2 * PATIENCE.toSeconds(), TimeUnit.SECONDS);
    } catch (ExecutionException e) {
      if (e.getCause() instanceof RuntimeException unchecked) {
        throw unchecked;
      }
      throw new AssertionError(e.getCause());
    } catch (InterruptedException | TimeoutException e) {
      throw new AssertionError(thread.getName() + " did not run a task", e);
    }
  }

  public void run(Runnable task) {
    call(Executors.callable(task));
  }

  public void checkOnLoop() {
    assertThat(Thread.currentThread()).as("the calling thread").isSameAs(thread);
  }

  /** Fails if a callback has thrown. */
  public void checkHealthy() {
    if (failure.get() != null) {
      throw new AssertionError("a callback threw on " + thread.getName(), failure.get());
    }
  }

  @Override
  public void close() throws IOException, InterruptedException {
    execute(() -> stopped = true);
    thread.join(PATIENCE.toMillis());
    assertThat(thread.isAlive()).as("%s is still running", thread.getName()).isFalse();
    selector.close();
    checkHealthy();
  }

  private void turnUntilStopped() {
    while (!stopped) {
      try {
        selector.select(tasks.isEmpty() ? PATIENCE.toMillis() : 0);
        for (int i = 0; i < TASKS_PER_TURN && !tasks.isEmpty(); i++) {
          tasks.remove().run();
        }
      } catch (IOException | RuntimeException | AssertionError e) {
        failure.compareAndSet(null, e);
      }
    }
  }
}
