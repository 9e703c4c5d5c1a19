package io.tensorferry.tensors.internal.pool;

import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.gpu.GpuException;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import io.tensorferry.verbs.internal.memory.MemoryException;
import java.lang.ref.ReferenceQueue;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The pool: 64-byte-aligned blocks in four sizes per power of two. The host's has one of its own
 * for each GPU in use. Thread-safe.
 */
public final class Allocator implements AutoCloseable {
  private static final int ALIGNMENT = 64;

  /** The sizes up to here are the multiples of the alignment. */
  private static final int LINEAR_BYTES = 4 * ALIGNMENT;

  /** Idle memory above this goes back to the system before the pool grows. */
  private static final long MAX_IDLE_BYTES = 128 << 20;

  /** Smaller blocks, such as staging buffers, are made on a loop, which a trim would hold up. */
  private static final long MIN_TRIMMING_BYTES = 2 << 20;

  /** Blocks up to this size travel inside frames, so sharing them would gain nothing. */
  private static final long MAX_PRIVATE_BYTES = 4096;

  private static final int MAX_KINDS_SHOWN = 8;

  /** Another place to get slabs from. */
  public interface SlabSource {
    @Nullable Memory allocate(long bytes);
  }

  private final ReferenceQueue<Storage> leaks = new ReferenceQueue<>();
  private final SizeClass[] classes = new SizeClass[classOf(2 * Limits.MAX_MESSAGE_BYTES) + 1];
  private final Consumer<String> leakReporter;
  private final SlabSource shareable;
  private final MemoryCap cap;
  private final Allocator host;
  private final @Nullable Gpu gpu;
  private final Map<Gpu, Allocator> onGpus = new ConcurrentHashMap<>();

  private volatile AllocationLog[] logs = {};
  private volatile boolean closed;

  /** {@code limitBytes} is that of the {@link #cap}. */
  public Allocator(long limitBytes, Consumer<String> leakReporter) {
    this(limitBytes, leakReporter, bytes -> null);
  }

  /**
   * {@code shareable} gives slabs that other processes can read, or null for a size that it lacks.
   */
  public Allocator(long limitBytes, Consumer<String> leakReporter, SlabSource shareable) {
    this(limitBytes, leakReporter, shareable, null, null);
  }

  private Allocator(
      long limitBytes,
      Consumer<String> leakReporter,
      SlabSource shareable,
      @Nullable Allocator host,
      @Nullable Gpu gpu) {
    this.shareable = shareable;
    this.host = host == null ? this : host;
    this.gpu = gpu;
    cap = host == null ? new MemoryCap(limitBytes, () -> trim(true)) : host.cap;
    this.leakReporter = leakReporter;
    Arrays.setAll(classes, index -> new SizeClass(sizeOf(index), leaks));
  }

  /** This pool's part on a GPU, or with null on the host. */
  public Allocator on(@Nullable Gpu device) {
    return device == null
        ? host
        : host.onGpus.computeIfAbsent(
            device, key -> new Allocator(0, leakReporter, bytes -> null, host, key));
  }

  /** Null on the host. */
  public @Nullable Gpu gpu() {
    return gpu;
  }

  /** What the host's pool counts against, with all other native memory of its owner. */
  public MemoryCap cap() {
    return cap;
  }

  /** Storage with one reference. Pages of fresh memory are touched on first use. */
  public Storage allocate(long bytes) {
    return allocate(bytes, 0);
  }

  /**
   * Like {@link #allocate}, but takes the page faults of fresh memory's start now. Not on a loop.
   */
  public Storage allocateTouched(long bytes, long touchBytes) {
    return allocate(bytes, Math.min(bytes, touchBytes));
  }

  /** Like {@link #allocate}, but null where that would be too slow for a loop. */
  public @Nullable Storage allocateQuickly(long bytes) {
    return gpu == null && bytes <= SizeClass.MAX_SHARED_BYTES
        ? allocate(bytes)
        : classes[classOf(bytes)].take();
  }

  /** Tells leak reports that storage holds a tensor of this spec, or a message so described. */
  public void label(Storage storage, Object contents) {
    storage.label(contents instanceof Descriptor message ? Labels.of(message) : contents);
    for (AllocationLog log : host.logs) {
      log.add(storage, contents);
    }
  }

  /** A log covers every device. */
  public void addLog(AllocationLog log) {
    synchronized (host) {
      host.logs =
          Stream.concat(Arrays.stream(host.logs), Stream.of(log)).toArray(AllocationLog[]::new);
    }
  }

  public void removeLog(AllocationLog log) {
    synchronized (host) {
      host.logs =
          Arrays.stream(host.logs).filter(each -> each != log).toArray(AllocationLog[]::new);
    }
  }

  public long bytesInUse() {
    return Arrays.stream(classes).mapToLong(SizeClass::bytesInUse).sum();
  }

  public long bytesReserved() {
    return Arrays.stream(classes).mapToLong(SizeClass::bytesReserved).sum();
  }

  /** Frees and reports what the collector found dropped but never closed. */
  public void reclaim() {
    Arrays.stream(logs).forEach(AllocationLog::sweep);
    onGpus.values().forEach(Allocator::reclaim);
    freeDropped();
  }

  /** Gives the system back the slabs that have been empty since the last call. Not on a loop. */
  public void trimIdle() {
    trim(false);
    onGpus.values().forEach(Allocator::trimIdle);
  }

  @Override
  public void close() {
    closed = true;
    Completion.sweep();
    Arrays.stream(classes).forEach(SizeClass::close);
    onGpus.values().forEach(Allocator::close);
  }

  static int classOf(long bytes) {
    if (bytes <= LINEAR_BYTES) {
      return (int) Math.max(0, bytes - 1) / ALIGNMENT;
    }
    int shift = Long.SIZE - 3 - Long.numberOfLeadingZeros(bytes - 1);
    return 4 * (shift - 6) + (int) ((bytes - 1) >>> shift);
  }

  static long sizeOf(int index) {
    return index < 4 ? (index + 1L) * ALIGNMENT : (5L + index % 4) << (index / 4 + 5);
  }

  private void freeDropped() {
    int count = 0;
    int received = 0;
    long bytes = 0;
    Map<String, Integer> kinds = new LinkedHashMap<>();
    for (Lease lease = (Lease) leaks.poll(); lease != null; lease = (Lease) leaks.poll()) {
      if (lease.end()) {
        count++;
        String kind = Labels.describe(lease);
        kinds.merge(
            kinds.size() < MAX_KINDS_SHOWN || kinds.containsKey(kind) ? kind : "others",
            1,
            Integer::sum);
        received += lease.wasReceived() ? 1 : 0;
        bytes += lease.block.owner().blockBytes;
      }
    }
    if (count > 0) {
      leakReporter.accept(
          received
              + " received messages and "
              + (count - received)
              + " allocated tensors ("
              + bytes
              + " bytes) were dropped without close(), and held their memory until now: use try-with-resources. They were: "
              + kinds.entrySet().stream()
                  .map(kind -> kind.getValue() + " x " + kind.getKey())
                  .collect(Collectors.joining("; ")));
    }
    Memory.reclaim();
  }

  private Storage allocate(long bytes, long touchBytes) {
    SizeClass sizeClass = classes[classOf(bytes)];
    Storage storage = closed ? null : sizeClass.take();
    return storage != null ? storage : grow(sizeClass, bytes, touchBytes);
  }

  private Storage grow(SizeClass sizeClass, long bytes, long touchBytes) {
    if (host.closed) {
      throw new MemoryException("the pool is closed: allocate before its actor system terminates");
    }
    freeDropped();
    if (bytes >= MIN_TRIMMING_BYTES && bytesReserved() - bytesInUse() > MAX_IDLE_BYTES) {
      trim(true);
    }
    if (gpu != null) {
      return growOn(gpu, sizeClass);
    }
    MemoryCap.Reservation reservation = cap.reserve(sizeClass.slabBytes);
    try {
      Memory memory =
          sizeClass.blockBytes > MAX_PRIVATE_BYTES ? shareable.allocate(sizeClass.slabBytes) : null;
      // A shared slab's pages may have been another's, and are gone only if the system obliged.
      boolean zeroed = false;
      if (memory == null) {
        memory = Memory.allocate(sizeClass.slabBytes);
        zeroed = memory.isAllocated();
      }
      memory.prefault(0, touchBytes);
      return sizeClass.takeFrom(reservation.endWith(memory), zeroed);
    } catch (RuntimeException e) {
      reservation.end();
      throw e;
    }
  }

  private Storage growOn(Gpu device, SizeClass sizeClass) {
    Completion.sweep();
    Storage freed = sizeClass.take();
    if (freed != null) {
      return freed;
    }
    try {
      return sizeClass.takeFrom(slabOn(device, sizeClass.slabBytes), false);
    } catch (MemoryException full) {
      trim(true);
      return sizeClass.takeFrom(slabOn(device, sizeClass.slabBytes), false);
    }
  }

  private static Memory slabOn(Gpu device, long bytes) {
    long address;
    try {
      address = device.allocate(bytes);
    } catch (GpuException e) {
      throw new MemoryException(
          "cannot allocate " + bytes + " bytes on " + device.name() + ": " + e.getMessage());
    }
    Memory slab = Memory.onGpu(device, address, bytes, true);
    slab.attach(
        Memory.OWNER,
        () -> {
          try {
            device.free(address);
          } catch (GpuException failed) {
            // Only a GPU that is past use refuses, and its memory goes with the process.
          }
        });
    return slab;
  }

  private void trim(boolean all) {
    for (SizeClass sizeClass : classes) {
      sizeClass.trim(all);
    }
  }
}
