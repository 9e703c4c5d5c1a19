package io.tensorferry.actors.internal.gpu;

import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.gpu.GpuException;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One GPU's page-locked buffers, which all of an actor system's channels share. Thread-safe. */
public final class PinnedPool {
  public static final int BUFFER_BYTES = 1 << 20;

  private final Gpu gpu;
  private final MemoryCap cap;

  /** A stack, so that those at the bottom are the ones that nobody has needed. */
  private final ArrayDeque<Memory> free = new ArrayDeque<>();

  private int unusedSinceTrim;

  PinnedPool(Gpu gpu, MemoryCap cap) {
    this.gpu = gpu;
    this.cap = cap;
  }

  public synchronized @Nullable Memory poll() {
    Memory buffer = free.pollLast();
    unusedSinceTrim = Math.min(unusedSinceTrim, free.size());
    return buffer;
  }

  public synchronized void giveBack(Memory buffer) {
    free.addLast(buffer);
  }

  /** A new buffer, which the caller gives back. Throws if there is no memory. Off the loop. */
  public Memory allocate() {
    MemoryCap.Reservation reservation = cap.reserve(BUFFER_BYTES);
    try {
      return reservation.endWith(
          Memory.wrapAddress(gpu.allocatePinned(BUFFER_BYTES), BUFFER_BYTES, true));
    } catch (RuntimeException e) {
      reservation.end();
      throw e;
    }
  }

  /** Frees all free buffers, or those unused since the last call. Off the loop. */
  void trim(boolean all) {
    List<Memory> dropped = new ArrayList<>();
    synchronized (this) {
      for (int i = all ? free.size() : unusedSinceTrim; i > 0; i--) {
        dropped.add(free.removeFirst());
      }
      unusedSinceTrim = free.size();
    }
    for (Memory buffer : dropped) {
      buffer.release();
      try {
        gpu.freePinned(buffer.address());
      } catch (GpuException failed) {
        // Only a GPU that is past use refuses, and its memory goes with the process.
      }
    }
  }
}
