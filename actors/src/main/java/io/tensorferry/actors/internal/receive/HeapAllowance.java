package io.tensorferry.actors.internal.receive;

import io.tensorferry.verbs.internal.memory.MemoryException;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Bounds the heap that the descriptors of undelivered messages take, over all channels. A few bytes
 * on the wire make many objects, and Akka exits the JVM if the heap runs out. Thread-safe.
 */
public final class HeapAllowance {
  /** A channel may always hold this much, whatever the others do. */
  private static final long GUARANTEED_BYTES = 64 << 10;

  /** Beyond that it holds at most this many times what it leaves to the others. */
  private static final int HELD_PER_FREE = 3;

  private final long limitBytes;
  private final AtomicLong usedBytes = new AtomicLong();

  public HeapAllowance(long limitBytes) {
    this.limitBytes = limitBytes;
  }

  public long usedBytes() {
    return usedBytes.get();
  }

  public Share newShare() {
    return new Share();
  }

  /** One channel's part. On its loop. */
  public final class Share {
    private long heldBytes;

    /**
     * Takes more, or gives some back. Past the limit it throws {@link MemoryException}, and takes
     * nothing.
     */
    public void adjust(long bytes) {
      if (bytes == 0) {
        return;
      }
      long free = limitBytes - usedBytes.addAndGet(bytes);
      if (bytes > 0 && heldBytes + bytes > Math.max(GUARANTEED_BYTES, HELD_PER_FREE * free)) {
        usedBytes.addAndGet(-bytes);
        throw new MemoryException(
            "the names and shapes of arriving messages would take over this channel's share of the heap: raise -Xmx, or send fewer tensors per message");
      }
      heldBytes += bytes;
    }
  }
}
