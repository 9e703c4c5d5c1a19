package io.tensorferry.verbs.internal.ibverbs;

import static java.util.Objects.requireNonNull;

import io.tensorferry.verbs.internal.Region;
import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.gpu.Gpu.Allocation;
import io.tensorferry.verbs.internal.gpu.GpuException;
import io.tensorferry.verbs.internal.ibverbs.GpuRegistrar.Result;
import io.tensorferry.verbs.internal.memory.Memory;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * One device's registrations of GPU memory. Each covers a whole allocation and is found by its id,
 * since addresses are reused. Every {@link Memory} within it shares it, and it outlasts them for a
 * while, as users wrap the same buffers again and again.
 *
 * <p>An idle registration takes BAR space, and as a dma-buf it keeps memory that its owner has
 * freed. So idle ones go when they are too many, when their allocation is found gone, when a new
 * one is refused, and with time.
 */
final class GpuRegionCache {
  static final int MAX_IDLE = 64;

  private final GpuRegistrar registrar;
  private final Executor background;
  private final LongSupplier clockNs;

  // Guarded by this, which is never held across a native call. An entry is in `idle`, oldest first,
  // exactly when it is in `entries` and has no user. Only such an entry is ever dropped.
  private final Map<Key, Entry> entries = new HashMap<>();
  private final Set<Entry> idle = new LinkedHashSet<>();

  private record Key(Gpu gpu, Allocation allocation, boolean writable) {}

  GpuRegionCache(GpuRegistrar registrar, Executor background, LongSupplier clockNs) {
    this.registrar = registrar;
    this.background = background;
    this.clockNs = clockNs;
  }

  /** Off the loop. */
  void add(Memory memory) {
    memory.unlessGivenBack(
        () -> {
          if (memory.length() > 0 && useOf(memory) instanceof Use use && use.entry.result == null) {
            use.entry.register();
          }
        });
  }

  /** On the loop. An old refusal is tried again in the background, and stands until then. */
  @Nullable Region find(Memory memory) {
    if (memory.attachment(this) instanceof Use use && use.entry.claimRetry()) {
      inBackground(() -> memory.unlessGivenBack(use.entry::register));
    }
    Result result = resultOf(memory);
    if (result == null) {
      return memory.length() == 0 ? Region.UNNEEDED : null;
    }
    return result.region();
  }

  String note(Memory memory) {
    Result result = resultOf(memory);
    return result == null ? "not registered" : result.note();
  }

  /** Drops what has been idle since the last call. Off the loop. */
  void trimIdle() {
    dropIdle(Entry::age);
  }

  private @Nullable Result resultOf(Memory memory) {
    Memory.Attachment attached = memory.attachment(this);
    if (attached instanceof Use use) {
      return use.entry.result;
    }
    return attached instanceof Unknown unknown ? unknown.result : null;
  }

  private Memory.Attachment useOf(Memory memory) {
    Memory.Attachment found = memory.attachment(this);
    if (found != null) {
      return found;
    }
    Memory.Attachment made = newUse(memory);
    // A second attachment would detach the first while a channel uses it.
    synchronized (memory) {
      found = memory.attachment(this);
      if (found == null) {
        memory.attach(this, made);
        return made;
      }
    }
    made.detach();
    return found;
  }

  private Memory.Attachment newUse(Memory memory) {
    Gpu gpu = requireNonNull(memory.gpu());
    try {
      Allocation allocation = gpu.allocationOf(memory.address(), memory.length());
      Entry entry = acquire(new Key(gpu, allocation, memory.isWritable()));
      return new Use(entry, memory.attachment(Memory.OWNER) != null);
    } catch (GpuException e) {
      return new Unknown(Result.refused(String.valueOf(e.getMessage())));
    }
  }

  private synchronized Entry acquire(Key key) {
    Entry entry =
        key.allocation.id() == Allocation.NO_ID
            ? new Entry(key)
            : entries.computeIfAbsent(key, Entry::new);
    idle.remove(entry);
    entry.users++;
    entry.old = false;
    return entry;
  }

  /** Returns the entry that must now be closed, if there is one. */
  private synchronized @Nullable Entry release(Entry entry, boolean freed) {
    if (--entry.users > 0) {
      return null;
    }
    if (freed || entry.key.allocation.id() == Allocation.NO_ID) {
      entries.remove(entry.key, entry);
      return entry;
    }
    idle.add(entry);
    Entry oldest = idle.iterator().next();
    return idle.size() > MAX_IDLE && forget(oldest) ? oldest : null;
  }

  private synchronized boolean forget(Entry entry) {
    return idle.remove(entry) && entries.remove(entry.key, entry);
  }

  private boolean dropIdle(Predicate<Entry> which) {
    List<Entry> candidates;
    synchronized (this) {
      candidates = List.copyOf(idle);
    }
    boolean dropped = false;
    for (Entry entry : candidates) {
      if (which.test(entry) && forget(entry)) {
        entry.close();
        dropped = true;
      }
    }
    return dropped;
  }

  private void inBackground(Runnable task) {
    try {
      background.execute(task);
    } catch (RejectedExecutionException e) {
      // The system is stopping, and closing the provider deregisters whatever is left.
    }
  }

  /** Memory that its GPU does not know. */
  private record Unknown(Result result) implements Memory.Attachment {
    @Override
    public void detach() {}
  }

  private final class Use implements Memory.Attachment {
    final Entry entry;
    private final boolean freedWithMemory;

    Use(Entry entry, boolean freedWithMemory) {
      this.entry = entry;
      this.freedWithMemory = freedWithMemory;
    }

    @Override
    public void detach() {
      Entry dropped = release(entry, freedWithMemory);
      if (dropped != null && freedWithMemory) {
        // The free blocks this thread anyway, and makes no room while a dma-buf holds the memory.
        dropped.close();
      } else if (dropped != null) {
        inBackground(dropped::close);
      }
    }
  }

  private final class Entry {
    final Key key;
    int users;
    volatile boolean old;
    volatile @Nullable Result result;
    private volatile long triedAtNs;

    // One registration at a time. It closes other entries, so close() must not wait for this.
    private final Object registering = new Object();
    private boolean closed;

    Entry(Key key) {
      this.key = key;
    }

    void register() {
      synchronized (registering) {
        if (!isRegistered()) {
          dropIdle(Entry::isGone);
          Result made =
              registrar.register(
                  key.gpu,
                  key.allocation,
                  key.writable,
                  () -> dropIdle(other -> other.key.gpu.equals(key.gpu) && other.isRegistered()));
          if (!keep(made)) {
            made.region().close();
          }
        }
      }
    }

    /** Two loops may both win, which only costs a second try. */
    boolean claimRetry() {
      if (result == null
          || isRegistered()
          || clockNs.getAsLong() - triedAtNs < RegionCache.RETRY_AFTER.toNanos()) {
        return false;
      }
      triedAtNs = clockNs.getAsLong();
      return true;
    }

    boolean isRegistered() {
      Result current = result;
      return current != null && !current.isRefused();
    }

    boolean isGone() {
      try {
        return !key.gpu
            .allocationOf(key.allocation.address(), key.allocation.bytes())
            .equals(key.allocation);
      } catch (GpuException freed) {
        return true;
      }
    }

    /** Says whether it was old already. */
    boolean age() {
      boolean was = old;
      old = true;
      return was;
    }

    void close() {
      Result last;
      synchronized (this) {
        closed = true;
        last = result;
      }
      if (last != null) {
        last.region().close();
      }
    }

    private synchronized boolean keep(Result made) {
      if (!closed) {
        triedAtNs = clockNs.getAsLong();
        result = made;
      }
      return !closed;
    }
  }
}
