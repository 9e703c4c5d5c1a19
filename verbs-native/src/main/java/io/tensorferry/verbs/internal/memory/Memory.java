package io.tensorferry.verbs.internal.memory;

import com.sun.jna.Native;
import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.os.Descriptors;
import java.io.IOException;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * One range of native memory. It stays mapped for as long as this object is reachable, so a stale
 * buffer view can read wrong bytes but never crash the JVM. Safe on any thread.
 */
public final class Memory {
  /** The key of an attachment that frees the range, so that nothing about it is worth keeping. */
  public static final Object OWNER = new Object();

  private static final long PAGE_BYTES = 4096;
  private static final long HUGE_PAGE_BYTES = 2 << 20;
  private static final int KEEP = -1;
  private static final int O_RDONLY_CLOEXEC = 0x80000;

  private final long address;
  private final long length;
  private final boolean writable;

  /** The advice that gives the pages back to the system, if they are ours to give. */
  private final int discardAdvice;

  @SuppressWarnings("unused") // Only keeps a wrapped buffer or mapping from being freed.
  private final @Nullable Object source;

  private final @Nullable Gpu gpu;

  private volatile @Nullable Map<Object, Attachment> attachments;
  private volatile @Nullable ReleaseCallback releaseCallback;

  /** Something that lives and dies with a range, such as its registration with a device. */
  public interface Attachment {
    /** Called once, on any thread. Must not block, unless the range has an {@link #OWNER}. */
    void detach();
  }

  private Memory(
      long address, long length, boolean writable, int discardAdvice, @Nullable Object source) {
    this(address, length, writable, discardAdvice, source, null);
  }

  private Memory(
      long address,
      long length,
      boolean writable,
      int discardAdvice,
      @Nullable Object source,
      @Nullable Gpu gpu) {
    this.gpu = gpu;
    this.address = address;
    this.length = length;
    this.writable = writable;
    this.discardAdvice = discardAdvice;
    this.source = source;
  }

  /**
   * Reserves page-aligned memory, which is zeroed if it {@link #isAllocated}. Pages are touched on
   * first use.
   *
   * @throws MemoryException if the system refuses
   */
  public static Memory allocate(long bytes) {
    Reclaimer.drain();
    if (bytes <= 0 || bytes > Long.MAX_VALUE / 2) {
      throw refused(bytes, "no address space is that size");
    }
    return Mman.AVAILABLE ? mapAnonymous(bytes) : malloc(bytes);
  }

  /** Wraps the bytes between a direct buffer's position and its limit. */
  public static Memory wrap(ByteBuffer buffer) {
    if (!buffer.isDirect()) {
      throw new IllegalArgumentException(
          "the buffer is on the heap: use ByteBuffer.allocateDirect, or copy it into a pool tensor");
    }
    if (RawMemory.isSegmentView(buffer)) {
      throw new IllegalArgumentException(
          "the buffer belongs to a MemorySegment, whose arena could free it mid-transfer: wrap its address instead");
    }
    // A slice, because another thread could move the position between two reads of it.
    ByteBuffer slice = buffer.slice();
    return new Memory(
        RawMemory.addressOf(slice), slice.capacity(), !slice.isReadOnly(), KEEP, slice);
  }

  /** Wraps memory that the caller keeps valid. */
  public static Memory wrapAddress(long address, long bytes, boolean writable) {
    return new Memory(address, bytes, writable, KEEP, null);
  }

  /**
   * A range of a GPU's memory, which the processor must never touch. Whatever keeps it valid can be
   * {@linkplain #attach attached}.
   */
  public static Memory onGpu(Gpu gpu, long address, long bytes, boolean writable) {
    return new Memory(address, bytes, writable, KEEP, null, gpu);
  }

  /** Takes over a mapping, to be unmapped once the result is unreachable. */
  public static Memory adoptMapping(long address, long bytes, boolean writable) {
    return unmapWhenUnreachable(new Memory(address, bytes, writable, KEEP, null), address, bytes);
  }

  /** Maps a file's first {@code bytes} read-only. Truncating the file afterwards raises SIGBUS. */
  public static Memory mapFile(Path file, long bytes) throws IOException {
    if (bytes <= Integer.MAX_VALUE) {
      try (FileChannel channel = FileChannel.open(file)) {
        return wrap(channel.map(FileChannel.MapMode.READ_ONLY, 0, bytes));
      }
    }
    if (!Mman.AVAILABLE) {
      throw new IOException("only Linux can map a file of 2 GiB or more: read it instead");
    }
    int fd = Mman.open((file + "\0").getBytes(StandardCharsets.UTF_8), O_RDONLY_CLOEXEC);
    if (fd < 0) {
      throw new IOException(
          "open failed with errno " + Native.getLastError() + ": check that the file is readable");
    }
    long address = Mman.mmap(0, bytes, Mman.PROT_READ, Mman.MAP_SHARED, fd, 0);
    int errno = Native.getLastError();
    Descriptors.close(fd);
    if (address == Mman.MAP_FAILED) {
      throw new IOException("mmap failed with errno " + errno + ": read the file instead");
    }
    return adoptMapping(address, bytes, false);
  }

  /**
   * Lends part of this shared mapping, as if it were {@linkplain #allocate allocated}. {@code
   * onReclaimed} runs once the part is unreachable and its pages are gone.
   */
  public Memory sharedPart(long offset, long bytes, Runnable onReclaimed) {
    long start = address + Objects.checkFromIndexSize(offset, bytes, length);
    Memory part = new Memory(start, bytes, writable, Mman.MADV_REMOVE, this);
    Reclaimer.watch(
        part,
        () -> {
          Mman.madvise(start, bytes, Mman.MADV_REMOVE);
          Reference.reachabilityFence(this);
          onReclaimed.run();
        });
    return part;
  }

  /** Unmaps every range that the collector has found unreachable. */
  public static void reclaim() {
    Reclaimer.drain();
  }

  public long address() {
    return address;
  }

  public long length() {
    return length;
  }

  /** The GPU that this lies on, or null for host memory. */
  public @Nullable Gpu gpu() {
    return gpu;
  }

  /** Whether we allocated this, so that no file lies behind it and no access can fault. */
  public boolean isAllocated() {
    return discardAdvice != KEEP;
  }

  public boolean isWritable() {
    return writable;
  }

  /**
   * Takes the page faults of a range that starts on a page, and leaves its contents as they are.
   */
  public void prefault(long from, long to) {
    Objects.checkFromToIndex(from, to, length);
    // In slices, since one long call would hold the process's address-space lock throughout.
    for (long start = address + from; start < address + to; start += 2 * HUGE_PAGE_BYTES) {
      long slice = Math.min(2 * HUGE_PAGE_BYTES, address + to - start);
      if (discardAdvice == KEEP || Mman.madvise(start, slice, Mman.MADV_POPULATE_WRITE) != 0) {
        for (long page = 0; page + Long.BYTES <= slice; page += PAGE_BYTES) {
          RawMemory.compareAndSetLong(start + page, 0, 0);
        }
      }
    }
    Reference.reachabilityFence(this);
  }

  /**
   * Has another thread drop the attachments and then run {@code callback}, once this is released or
   * collected. Only before it is shared. {@code contents} names it in warnings.
   */
  public void onRelease(Object contents, Runnable callback) {
    Map<Object, Attachment> created = new ConcurrentHashMap<>();
    created.put(OWNER, () -> {});
    attachments = created;
    releaseCallback = ReleaseCallback.watch(this, contents, () -> detachAll(created), callback);
  }

  /** Runs a registration, unless it comes so late that the range's owner has it back. */
  public void unlessGivenBack(Runnable registration) {
    ReleaseCallback callback = releaseCallback;
    if (callback == null) {
      registration.run();
    } else {
      callback.unlessOver(registration);
    }
  }

  /** What was attached under {@code key}, or null. Allocates nothing. */
  public @Nullable Attachment attachment(Object key) {
    Map<Object, Attachment> current = attachments;
    return current == null ? null : current.get(key);
  }

  /**
   * Keeps {@code attachment} until this range is released or collected, detaching any earlier one
   * under the same key. Neither argument may refer to this object.
   */
  public synchronized void attach(Object key, Attachment attachment) {
    Map<Object, Attachment> current = attachments;
    if (current == null) {
      Map<Object, Attachment> created = new ConcurrentHashMap<>();
      Reclaimer.watch(this, () -> detachAll(created));
      attachments = created;
      current = created;
    }
    Attachment replaced = current.put(key, attachment);
    if (replaced != null) {
      replaced.detach();
    }
  }

  /**
   * Drops the attachments and, for allocated memory, gives the pages back to the system, which is
   * slow for a large range. The addresses stay valid while this object is reachable.
   */
  public void release() {
    Map<Object, Attachment> current = attachments;
    ReleaseCallback callback = releaseCallback;
    if (callback != null) {
      callback.release();
    } else if (current != null) {
      detachAll(current);
    }
    if (discardAdvice != KEEP) {
      Mman.madvise(address, length, discardAdvice);
    }
    Reference.reachabilityFence(this);
  }

  private static void detachAll(Map<Object, Attachment> attachments) {
    for (Object key : List.copyOf(attachments.keySet())) {
      Attachment attachment = attachments.remove(key);
      if (attachment != null) {
        attachment.detach();
      }
    }
  }

  private static Memory mapAnonymous(long bytes) {
    // Any other size would end in a huge page that reaches into the padding, which no cap counts.
    boolean aligned = bytes % HUGE_PAGE_BYTES == 0;
    long reserved = aligned ? bytes + HUGE_PAGE_BYTES : bytes;
    long base =
        Mman.mmap(
            0,
            reserved,
            Mman.PROT_READ | Mman.PROT_WRITE,
            Mman.MAP_PRIVATE | Mman.MAP_ANONYMOUS,
            -1,
            0);
    if (base == Mman.MAP_FAILED) {
      throw refused(bytes, "mmap failed with errno " + Native.getLastError());
    }
    long address = aligned ? alignUp(base, HUGE_PAGE_BYTES) : base;
    if (bytes >= HUGE_PAGE_BYTES) {
      Mman.madvise(base, reserved, Mman.MADV_HUGEPAGE);
    }
    return unmapWhenUnreachable(
        new Memory(address, bytes, true, Mman.MADV_DONTNEED, null), base, reserved);
  }

  private static Memory unmapWhenUnreachable(Memory memory, long base, long bytes) {
    Reclaimer.watch(memory, () -> Mman.munmap(base, bytes));
    return memory;
  }

  private static Memory malloc(long bytes) {
    long base;
    try {
      base = RawMemory.malloc(bytes + PAGE_BYTES);
    } catch (OutOfMemoryError e) {
      throw refused(bytes, "malloc failed");
    }
    Memory memory = new Memory(alignUp(base, PAGE_BYTES), bytes, true, KEEP, null);
    Reclaimer.watch(memory, () -> RawMemory.free(base));
    return memory;
  }

  private static long alignUp(long address, long alignment) {
    return (address + alignment - 1) & -alignment;
  }

  private static MemoryException refused(long bytes, String cause) {
    return new MemoryException(
        "cannot allocate "
            + bytes
            + " bytes of native memory ("
            + cause
            + "): close tensors that are no longer needed, or use smaller ones");
  }
}
