package io.tensorferry.actors;

import io.tensorferry.verbs.internal.memory.MemoryException;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Bounds the heap that the descriptors of undelivered messages take, over all channels. A few bytes
 * on the wire make many objects, and Akka exits the JVM if the heap runs out. Thread-safe.
 */
final class HeapAllowance {
  private final long limitBytes;
  private final AtomicLong usedBytes = new AtomicLong();

  HeapAllowance(long limitBytes) {
    this.limitBytes = limitBytes;
  }

  /**
   * Takes more, or gives some back. Throws {@link MemoryException} and takes nothing past the
   * limit.
   */
  void adjust(long bytes) {
    if (bytes != 0 && usedBytes.addAndGet(bytes) > limitBytes && bytes > 0) {
      usedBytes.addAndGet(-bytes);
      throw new MemoryException(
          "the names and shapes of arriving messages would take over half the heap: raise -Xmx, or send fewer tensors per message");
    }
  }
}
