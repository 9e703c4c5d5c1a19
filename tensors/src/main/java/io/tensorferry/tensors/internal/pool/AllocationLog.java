package io.tensorferry.tensors.internal.pool;

import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Text;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a pool has handed out while a leak check runs. It keeps open storage reachable, so the
 * collector cannot hide a leak by freeing it. Thread-safe.
 */
public final class AllocationLog {
  private static final int MIN_SWEEP_SIZE = 1024;

  /**
   * One block of the pool.
   *
   * @param contents a tensor's spec, or a received message's descriptor
   * @param origin where a tensor was allocated
   */
  public record Entry(Storage storage, Object contents, @Nullable Throwable origin) {
    public String describe() {
      if (!(contents instanceof Descriptor message)) {
        return "tensor " + contents;
      }
      String text = "received message " + Labels.tensorsOf(message);
      return message.metadata().isEmpty()
          ? text
          : text + " with metadata " + Text.reason(message.metadata().toString());
    }
  }

  private final List<Entry> entries = new ArrayList<>();
  private int sweepSize = MIN_SWEEP_SIZE;

  /** Those that are still in use, oldest first. */
  public synchronized List<Entry> open() {
    sweep();
    return List.copyOf(entries);
  }

  void add(Storage storage, Object contents) {
    Throwable origin = contents instanceof Descriptor ? null : new Throwable("allocated here");
    synchronized (this) {
      entries.add(new Entry(storage, contents, origin));
      if (entries.size() >= sweepSize) {
        sweep();
      }
    }
  }

  /** Forgets what was closed, whose descriptors may be large. */
  synchronized void sweep() {
    entries.removeIf(entry -> entry.storage.isReleased());
    sweepSize = Math.max(MIN_SWEEP_SIZE, 2 * entries.size());
  }
}
