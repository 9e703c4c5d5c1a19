package io.tensorferry.verbs.internal.memory;

import java.lang.management.ManagementFactory;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongSupplier;

/**
 * Counts and bounds the native memory of one actor system, or of one pool outside any: slabs, rings
 * and every buffer. A range counts in full, whether or not its pages are touched. Thread-safe.
 */
public final class MemoryCap {
  /** The default is never below this, and is not looked up, which is slow, until it matters. */
  private static final long MIN_DEFAULT_BYTES = 64 << 20;

  private static final AtomicLong PROCESS_BYTES = new AtomicLong();

  private final AtomicLong heldBytes = new AtomicLong();
  private final long limitBytes;
  private final Runnable freeIdle;

  /**
   * @param limitBytes 0 for the default, which is the machine's, and so is shared with every other
   *     cap in the process
   * @param freeIdle gives back what is held but not in use, before a refusal
   */
  public MemoryCap(long limitBytes, Runnable freeIdle) {
    this.limitBytes = limitBytes;
    this.freeIdle = freeIdle;
  }

  /** What all caps in this process count together. */
  public static long processBytes() {
    return PROCESS_BYTES.get();
  }

  public long heldBytes() {
    return heldBytes.get();
  }

  /** Whether the limit is at least this high. */
  public boolean covers(long bytes) {
    return (limitBytes == 0 && bytes <= MIN_DEFAULT_BYTES) || bytes <= limitBytes();
  }

  /**
   * Like {@link Memory#allocate}, and counted until the memory is released or collected.
   *
   * @throws MemoryException past the limit, or if the system refuses
   */
  public Memory allocate(long bytes) {
    Reservation reservation = reserve(bytes);
    try {
      return reservation.endWith(Memory.allocate(bytes));
    } catch (RuntimeException e) {
      reservation.end();
      throw e;
    }
  }

  /**
   * Counts memory that the caller is about to map.
   *
   * @throws MemoryException past the limit
   */
  public Reservation reserve(long bytes) {
    if (!tryAdd(bytes)) {
      Memory.reclaim();
      freeIdle.run();
      if (!tryAdd(bytes)) {
        throw new MemoryException(
            "cannot allocate "
                + bytes
                + " bytes: tensors and channels hold "
                + counted()
                + " of the "
                + limitBytes()
                + " that tensorferry.max-native-memory allows: close some, or raise it");
      }
    }
    return new Reservation(heldBytes, bytes);
  }

  /** Three quarters of what the heap leaves. The rest is for the JVM's own native memory. */
  static long defaultBytes(LongSupplier machineBytes, long heapBytes) {
    try {
      return Math.max(MIN_DEFAULT_BYTES, (machineBytes.getAsLong() - heapBytes) / 4 * 3);
    } catch (LinkageError | InternalError | RuntimeException e) {
      // A runtime without jdk.management cannot say, nor can one that trips over the host's
      // cgroups. Only the system's own refusal is left then.
      return Long.MAX_VALUE;
    }
  }

  // One lock for all caps, since a default one reads the sum. Nothing here is on a message's path.
  private boolean tryAdd(long bytes) {
    synchronized (MemoryCap.class) {
      if (!covers(counted() + bytes)) {
        return false;
      }
      heldBytes.addAndGet(bytes);
      PROCESS_BYTES.addAndGet(bytes);
      return true;
    }
  }

  private long counted() {
    return limitBytes == 0 ? processBytes() : heldBytes();
  }

  private long limitBytes() {
    return limitBytes == 0 ? Machine.DEFAULT_BYTES : limitBytes;
  }

  /** Bytes that count until {@link #end}. */
  public static final class Reservation {
    // Not the cap, which can reach the memory that this is attached to.
    private final AtomicLong heldBytes;
    private final AtomicLong bytes;

    private Reservation(AtomicLong heldBytes, long bytes) {
      this.heldBytes = heldBytes;
      this.bytes = new AtomicLong(bytes);
    }

    /** Ends this when {@code memory} is released or collected, and returns that. */
    public Memory endWith(Memory memory) {
      memory.attach(Reservation.class, this::end);
      return memory;
    }

    /** Only the first call has an effect. */
    public void end() {
      long ended = bytes.getAndSet(0);
      heldBytes.addAndGet(-ended);
      PROCESS_BYTES.addAndGet(-ended);
    }
  }

  private static final class Machine {
    static final long DEFAULT_BYTES =
        defaultBytes(Machine::totalBytes, Runtime.getRuntime().maxMemory());

    /** In a container this is the container's limit. */
    private static long totalBytes() {
      return ((com.sun.management.OperatingSystemMXBean)
              ManagementFactory.getOperatingSystemMXBean())
          .getTotalMemorySize();
    }
  }
}
