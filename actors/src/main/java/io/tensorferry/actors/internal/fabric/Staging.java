package io.tensorferry.actors.internal.fabric;

import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.Device;
import org.jspecify.annotations.Nullable;

/**
 * Buffers for the bytes that a device cannot take where they lie: runs of small tensors, and memory
 * that could not be registered. On the loop.
 */
public interface Staging {
  /** The largest buffer, and so the largest chunk. */
  int maxBytes();

  /** A buffer, or null, in which case {@code retry} runs once one is free. */
  @Nullable Buffer take(int bytes, boolean forSending, Runnable retry);

  /** Withdraws a {@code retry} whose owner no longer needs a buffer. */
  default void forget(boolean forSending, Runnable retry) {}

  interface Buffer {
    long address();

    int localKey(Device device);

    void release();
  }

  /**
   * For providers that register nothing: the pool's own blocks, which cannot run out before it
   * does.
   */
  static Staging fromPool(Allocator allocator) {
    record Block(Storage storage) implements Buffer {
      @Override
      public long address() {
        return storage.address();
      }

      @Override
      public int localKey(Device device) {
        return 0;
      }

      @Override
      public void release() {
        storage.release();
      }
    }
    return new Staging() {
      @Override
      public int maxBytes() {
        return Integer.MAX_VALUE;
      }

      @Override
      public Buffer take(int bytes, boolean forSending, Runnable retry) {
        return new Block(allocator.allocate(bytes));
      }
    };
  }
}
