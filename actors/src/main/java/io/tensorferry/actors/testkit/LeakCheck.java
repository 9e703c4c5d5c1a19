package io.tensorferry.actors.testkit;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.pool.AllocationLog;
import io.tensorferry.tensors.internal.pool.Allocator;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Fails a test that leaves pool memory in use, and says what it is. Safe on any thread.
 *
 * <p>It sees what the pool hands out between its start and its close, to any thread, so tests that
 * run at once need a pool each. Meanwhile each allocation records its stack, and the collector
 * frees nothing that was dropped. Memory that a tensor only wraps is not checked.
 */
public final class LeakCheck implements AutoCloseable {
  private static final Duration DEFAULT_PATIENCE = Duration.ofSeconds(10);
  private static final int MAX_LEAKS_SHOWN = 10;

  private final Allocator allocator;
  private final Duration patience;
  private final AllocationLog log = new AllocationLog();
  private final long bytesAtStart;
  private final AtomicBoolean closed = new AtomicBoolean();

  private LeakCheck(Allocator allocator, Duration patience) {
    this.allocator = allocator;
    this.patience = patience;
    allocator.addLog(log);
    bytesAtStart = allocator.bytesInUse();
  }

  /** Watches the system's pool, with 10 s of patience. */
  public static LeakCheck start(ActorSystem<?> system) {
    return start(Tensorferry.get(system).pool(), DEFAULT_PATIENCE);
  }

  /** Watches a pool. {@code patience} is how long actors and channels get to let go at the end. */
  public static LeakCheck start(TensorPool pool, Duration patience) {
    return new LeakCheck(TensorAccess.get().allocator(pool), requireNonNull(patience, "patience"));
  }

  /**
   * Waits until all is free, and ends the check. Close channels first: they hold posted buffers and
   * waiting sends. Closing again does nothing.
   *
   * @throws AssertionError naming each tensor and where it was allocated, and each received message
   */
  @Override
  public void close() {
    if (!closed.compareAndSet(false, true)) {
      return;
    }
    try {
      if (!Patience.await(
          patience, () -> log.open().isEmpty() && allocator.bytesInUse() <= bytesAtStart)) {
        throw report(log.open());
      }
    } finally {
      allocator.removeLog(log);
    }
  }

  private AssertionError report(List<AllocationLog.Entry> leaks) {
    if (leaks.isEmpty()) {
      return new AssertionError(
          "channels still hold "
              + (allocator.bytesInUse() - bytesAtStart)
              + " bytes of the pool for messages under way: close them before the leak check");
    }
    List<AllocationLog.Entry> shown = leaks.subList(0, Math.min(leaks.size(), MAX_LEAKS_SHOWN));
    StringBuilder text =
        new StringBuilder(leaks.size() + " leaked: close each, with its slices and shares");
    for (AllocationLog.Entry leak : shown) {
      text.append("\n  ").append(leak.describe());
      if (leak.origin() != null) {
        text.append(", allocated at ").append(caller(leak.origin()));
      }
    }
    if (leaks.size() > shown.size()) {
      text.append("\n  and ").append(leaks.size() - shown.size()).append(" more");
    }
    AssertionError error = new AssertionError(text.toString());
    for (AllocationLog.Entry leak : shown) {
      if (leak.origin() != null) {
        error.addSuppressed(leak.origin());
      }
    }
    return error;
  }

  private static String caller(Throwable origin) {
    List<String> pool =
        Arrays.stream(
                new Class<?>[] {
                  AllocationLog.class, Allocator.class, TensorPool.class, Tensorferry.class
                })
            .map(Class::getName)
            .toList();
    return Arrays.stream(origin.getStackTrace())
        .filter(frame -> !pool.contains(frame.getClassName()))
        .map(StackTraceElement::toString)
        .findFirst()
        .orElse("an unknown place");
  }
}
