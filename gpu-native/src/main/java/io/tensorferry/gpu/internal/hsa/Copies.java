package io.tensorferry.gpu.internal.hsa;

import io.tensorferry.verbs.internal.gpu.GpuException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.locks.LockSupport;

/**
 * The running copies of one GPU. Any thread.
 *
 * <p>Each has a signal of its own, since without PCIe atomics a copy engine stores a signal's new
 * value instead of subtracting. A signal is reused once its copy has ended, whoever still asks.
 */
final class Copies {
  /** A signal takes one of the 4,096 events that the driver has for the whole process. */
  private static final int MOST_RUNNING = 256;

  private static final long PAUSE_NS = 20_000;

  private final long gpuAgent;
  private final long hostAgent;
  private final Runnable checkAlive;
  private final Deque<Copy> running = new ArrayDeque<>();
  private final Deque<Long> idleSignals = new ArrayDeque<>();

  Copies(long gpuAgent, long hostAgent, Runnable checkAlive) {
    this.gpuAgent = gpuAgent;
    this.hostAgent = hostAgent;
    this.checkAlive = checkAlive;
  }

  final class Copy {
    private final long signal;

    /** The signal as last seen: 1 while running, then 0, or less on an error. */
    private long value = 1;

    private Copy(long signal) {
      this.signal = signal;
    }

    boolean hasEnded() {
      return poll() <= 0;
    }

    boolean hasSucceeded() {
      return poll() == 0;
    }

    /** Throws if the copy or the GPU fails. Polls, since a wait in ROCr outlasts a fault. */
    void await() {
      while (!hasEnded()) {
        pause();
      }
      if (!hasSucceeded()) {
        throw new GpuException("hsa_amd_memory_async_copy ended in an error: check `dmesg`");
      }
    }

    private long poll() {
      synchronized (Copies.this) {
        if (value > 0) {
          value = Libhsa.hsa_signal_load_scacquire(signal);
          if (value <= 0) {
            running.remove(this);
            idleSignals.push(signal);
          }
        }
        return value;
      }
    }
  }

  Copy toDevice(long deviceAddress, long pinnedAddress, long bytes) {
    return start(deviceAddress, gpuAgent, pinnedAddress, hostAgent, bytes);
  }

  Copy toHost(long pinnedAddress, long deviceAddress, long bytes) {
    return start(pinnedAddress, hostAgent, deviceAddress, gpuAgent, bytes);
  }

  Copy withinDevice(long toAddress, long fromAddress, long bytes) {
    return start(toAddress, gpuAgent, fromAddress, gpuAgent, bytes);
  }

  synchronized boolean areAllDone() {
    return dropEnded() == 0;
  }

  private Copy start(long to, long toAgent, long from, long fromAgent, long bytes) {
    checkAlive.run();
    while (dropEnded() >= MOST_RUNNING) {
      pause();
    }
    Copy copy = admit();
    if (bytes == 0) {
      // ROCr would report success, and never touch the signal.
      Libhsa.hsa_signal_store_screlease(copy.signal, 0);
      return copy;
    }
    int status =
        Libhsa.hsa_amd_memory_async_copy(to, toAgent, from, fromAgent, bytes, 0, 0, copy.signal);
    if (status != Abi.HSA_STATUS_SUCCESS) {
      Libhsa.hsa_signal_store_screlease(copy.signal, -1);
      Calls.check("hsa_amd_memory_async_copy", status);
    }
    return copy;
  }

  private synchronized Copy admit() {
    long signal =
        idleSignals.isEmpty()
            ? Calls.create("hsa_signal_create", made -> Libhsa.hsa_signal_create(1, 0, 0, made))
            : idleSignals.pop();
    Libhsa.hsa_signal_store_screlease(signal, 1);
    Copy copy = new Copy(signal);
    running.add(copy);
    return copy;
  }

  /** Forgets the oldest copies as far as they have ended, and says how many are left. */
  private synchronized int dropEnded() {
    boolean more = true;
    while (more && !running.isEmpty()) {
      more = running.getFirst().hasEnded();
    }
    return running.size();
  }

  private void pause() {
    checkAlive.run();
    LockSupport.parkNanos(PAUSE_NS);
  }
}
