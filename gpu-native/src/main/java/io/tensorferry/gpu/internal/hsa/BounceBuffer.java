package io.tensorferry.gpu.internal.hsa;

import io.tensorferry.gpu.internal.hsa.Copies.Copy;
import io.tensorferry.verbs.internal.memory.RawMemory;
import org.jspecify.annotations.Nullable;

/**
 * Copies between one GPU and host memory that is not pinned, and returns when they are done. The
 * GPU works on one half of a pinned buffer while the processor works on the other. Locking the
 * caller's pages instead would fail for read-only mappings. Any thread.
 */
final class BounceBuffer {
  private static final long HALF_BYTES = 1 << 20;

  private final Copies copies;
  private final PinnedMemory pinned;

  /** Each half's copy, which an error may have left running. */
  private final @Nullable Copy[] users = new Copy[2];

  private long buffer;

  BounceBuffer(Copies copies, PinnedMemory pinned) {
    this.copies = copies;
    this.pinned = pinned;
  }

  synchronized void toDevice(long deviceAddress, long hostAddress, long bytes) {
    for (long at = 0; at < bytes; at += HALF_BYTES) {
      long length = Math.min(HALF_BYTES, bytes - at);
      long half = awaitHalf(at);
      RawMemory.copy(hostAddress + at, half, length);
      users[indexFor(at)] = copies.toDevice(deviceAddress + at, half, length);
    }
    awaitHalf(0);
    awaitHalf(HALF_BYTES);
  }

  synchronized void toHost(long hostAddress, long deviceAddress, long bytes) {
    fetch(deviceAddress, 0, bytes);
    for (long at = 0; at < bytes; at += HALF_BYTES) {
      fetch(deviceAddress, at + HALF_BYTES, bytes);
      RawMemory.copy(awaitHalf(at), hostAddress + at, Math.min(HALF_BYTES, bytes - at));
    }
  }

  /** Zeroes the start of a range on the GPU, and returns how many bytes that was. */
  synchronized long zeroStart(long deviceAddress, long bytes) {
    long length = Math.min(HALF_BYTES, bytes);
    long half = awaitHalf(0);
    RawMemory.fill(half, length, (byte) 0);
    users[0] = copies.toDevice(deviceAddress, half, length);
    awaitHalf(0);
    return length;
  }

  private void fetch(long deviceAddress, long at, long bytes) {
    if (at < bytes) {
      long half = awaitHalf(at);
      users[indexFor(at)] =
          copies.toHost(half, deviceAddress + at, Math.min(HALF_BYTES, bytes - at));
    }
  }

  /** The address of the half that serves offset {@code at}, once the GPU has done with it. */
  private long awaitHalf(long at) {
    if (buffer == 0) {
      buffer = pinned.allocate(2 * HALF_BYTES);
    }
    int index = indexFor(at);
    Copy user = users[index];
    users[index] = null; // Its wait ends only with the copy or with the GPU.
    if (user != null) {
      user.await();
    }
    return buffer + index * HALF_BYTES;
  }

  private static int indexFor(long at) {
    return (int) (at / HALF_BYTES % 2);
  }
}
