package io.tensorferry.gpu.internal.hsa;

import io.tensorferry.gpu.internal.hsa.Copies.Copy;
import io.tensorferry.verbs.internal.gpu.CopyQueue;
import io.tensorferry.verbs.internal.gpu.GpuEvent;
import java.util.ArrayDeque;
import java.util.Deque;

/** HSA has no streams, so a queue is just the copies that its next event must cover. */
final class HsaCopyQueue implements CopyQueue {
  private final HsaGpu gpu;
  private final Copies copies;
  private final BounceBuffer bounce;
  private final PinnedMemory pinned;
  private final Deque<Copy> started = new ArrayDeque<>();

  HsaCopyQueue(HsaGpu gpu, Copies copies, BounceBuffer bounce, PinnedMemory pinned) {
    this.gpu = gpu;
    this.copies = copies;
    this.bounce = bounce;
    this.pinned = pinned;
  }

  @Override
  public void toDevice(long deviceAddress, long hostAddress, long bytes) {
    if (pinned.contains(hostAddress, bytes)) {
      started.add(copies.toDevice(deviceAddress, hostAddress, bytes));
    } else {
      bounce.toDevice(deviceAddress, hostAddress, bytes);
    }
  }

  @Override
  public void toHost(long hostAddress, long deviceAddress, long bytes) {
    if (pinned.contains(hostAddress, bytes)) {
      started.add(copies.toHost(hostAddress, deviceAddress, bytes));
    } else {
      bounce.toHost(hostAddress, deviceAddress, bytes);
    }
  }

  @Override
  public void withinDevice(long toAddress, long fromAddress, long bytes) {
    started.add(copies.withinDevice(toAddress, fromAddress, bytes));
  }

  /** By copies that double, since {@code hsa_amd_memory_fill} would wait for good after a fault. */
  @Override
  public void zero(long deviceAddress, long bytes) {
    for (long done = bounce.zeroStart(deviceAddress, bytes); done < bytes; done *= 2) {
      copies
          .withinDevice(deviceAddress + done, deviceAddress, Math.min(done, bytes - done))
          .await();
    }
  }

  @Override
  public GpuEvent record() {
    gpu.checkAlive();
    Deque<Copy> awaited = new ArrayDeque<>(started);
    // This event reports any that failed, so that later copies can succeed.
    started.removeIf(Copy::hasEnded);
    return gpu.event(() -> haveEnded(awaited));
  }

  @Override
  public void close() {
    started.clear();
  }

  /** Reports a failed copy only once no other can touch memory that the caller will then free. */
  private static boolean haveEnded(Deque<Copy> awaited) {
    while (!awaited.isEmpty() && awaited.getFirst().hasSucceeded()) {
      awaited.removeFirst();
    }
    if (!awaited.stream().allMatch(Copy::hasEnded)) {
      return false;
    }
    awaited.forEach(Copy::await);
    return true;
  }
}
