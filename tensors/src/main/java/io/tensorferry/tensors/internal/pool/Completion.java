package io.tensorferry.tensors.internal.pool;

import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.gpu.GpuEvent;
import io.tensorferry.verbs.internal.gpu.GpuException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * Work on a GPU, which keeps the storage that it touches from being reused until it is over.
 * Thread-safe, but off the loop unless a method says otherwise.
 */
public final class Completion {
  public static final Completion DONE = new Completion(null, null);

  private static final long SPIN_NS = 100_000;
  private static final long MAX_PAUSE_NS = 1_000_000;
  private static final int MIN_SWEEP_SIZE = 64;

  /** Those with a native event, which somebody must poll even if their user never does. */
  private static final Set<Completion> OPEN = ConcurrentHashMap.newKeySet();

  private static volatile int sweepSize = MIN_SWEEP_SIZE;

  private final @Nullable Gpu gpu;
  private final List<Storage> held = new ArrayList<>();

  // Apart from the monitor of the list, so that `hold` never waits for the driver.
  private final Object polling = new Object();
  private volatile @Nullable GpuEvent event;
  private volatile @Nullable GpuException failure;

  private Completion(@Nullable Gpu gpu, @Nullable GpuEvent event) {
    this.gpu = gpu;
    this.event = event;
  }

  /** Takes over the event. */
  public static Completion of(Gpu gpu, GpuEvent event) {
    if (OPEN.size() >= sweepSize) {
      sweep();
    }
    Completion completion = new Completion(gpu, event);
    OPEN.add(completion);
    return completion;
  }

  /** Any thread. */
  public static boolean isAnyOpen() {
    return !OPEN.isEmpty();
  }

  /** Frees the events and storage of all work in the process that is over. */
  public static void sweep() {
    OPEN.forEach(Completion::settle);
    sweepSize = Math.max(MIN_SWEEP_SIZE, 2 * OPEN.size());
  }

  /** Waits between two polls: not at all at first, and then an eighth of the wait so far. */
  public static void pause(long waitedNs) {
    if (waitedNs < SPIN_NS) {
      Thread.onSpinWait();
    } else {
      LockSupport.parkNanos(Math.min(MAX_PAUSE_NS, waitedNs / 8));
    }
  }

  /** Null only for {@link #DONE}. Any thread. */
  public @Nullable Gpu gpu() {
    return gpu;
  }

  /** Whether an earlier poll found it done. Any thread. */
  public boolean hasSucceeded() {
    return event == null && failure == null;
  }

  /** Adds a reference to storage that has one, until the work is over. Any thread. */
  public void hold(Storage storage) {
    synchronized (held) {
      boolean repeated = !held.isEmpty() && held.get(held.size() - 1) == storage;
      if (event != null && !repeated && storage.tryRetain()) {
        held.add(storage);
      }
    }
  }

  /** Whether it is done. Throws {@link GpuException} if it has failed. */
  public boolean poll() {
    boolean over = settle();
    GpuException cause = failure;
    if (cause != null) {
      throw new GpuException(String.valueOf(cause.getMessage()), cause);
    }
    return over;
  }

  public void await() {
    for (long startNs = System.nanoTime(); !poll(); pause(System.nanoTime() - startNs)) {
      if (Thread.currentThread().isInterrupted()) {
        throw new IllegalStateException("interrupted while waiting for a GPU");
      }
    }
  }

  private boolean settle() {
    synchronized (polling) {
      GpuEvent open = event;
      if (open == null) {
        return true;
      }
      try {
        if (!open.isDone()) {
          return false;
        }
      } catch (GpuException e) {
        failure = e;
      }
      open.close();
      List<Storage> freed;
      synchronized (held) {
        event = null;
        freed = List.copyOf(held);
        held.clear();
      }
      freed.forEach(Storage::release);
      OPEN.remove(this);
      return true;
    }
  }
}
