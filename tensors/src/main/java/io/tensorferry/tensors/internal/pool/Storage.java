package io.tensorferry.tensors.internal.pool;

import static java.util.Objects.requireNonNull;

import io.tensorferry.verbs.internal.memory.Memory;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import org.jspecify.annotations.Nullable;

/**
 * One allocation or wrapped range, shared by counted references. An instance is never reused, so a
 * stale handle cannot revive it. Buffer views keep it reachable, and with it the mapping.
 */
public final class Storage {
  private static final VarHandle REFERENCES =
      Handles.field(MethodHandles.lookup(), "references", int.class);

  private final Memory memory;
  private final long address;

  /** Null for wrapped memory. Set once, before this object is shared. */
  @Nullable Lease lease;

  @SuppressWarnings("UnusedVariable") // Read through its handle.
  private int references;

  private volatile boolean sealed;

  Storage(Memory memory, long address, int references) {
    this.memory = memory;
    this.address = address;
    this.references = references;
  }

  /** Storage over memory that is not the pool's, which starts with that many references. */
  public static Storage wrapping(Memory memory, int references) {
    return new Storage(memory, memory.address(), references);
  }

  public Memory memory() {
    return memory;
  }

  /** Whether it is a block of a pool, rather than wrapped or mapped. */
  public boolean isPooled() {
    return lease != null;
  }

  /** Null for wrapped memory. */
  public @Nullable Block block() {
    return lease == null ? null : lease.block;
  }

  /** Makes it read-only for good. */
  public void seal() {
    sealed = true;
  }

  public boolean isSealed() {
    return sealed;
  }

  /** To one who holds them all, the count cannot change. */
  public int references() {
    return (int) REFERENCES.getVolatile(this);
  }

  public long address() {
    return address;
  }

  /** Adds a reference, unless the last one is gone. */
  public boolean tryRetain() {
    int seen;
    do {
      seen = (int) REFERENCES.getVolatile(this);
    } while (seen > 0 && !REFERENCES.compareAndSet(this, seen, seen + 1));
    return seen > 0;
  }

  /** Whether the last reference is gone. */
  boolean isReleased() {
    return (int) REFERENCES.getVolatile(this) <= 0;
  }

  public void release() {
    if ((int) REFERENCES.getAndAdd(this, -1) != 1) {
      return;
    }
    if (lease == null) {
      memory.release();
    } else {
      lease.end();
    }
    // Else the collector could report this as leaked while it is being freed.
    Reference.reachabilityFence(this);
  }

  /** Charges pool storage to a budget until it is freed or refunded. Only before it is shared. */
  public void charge(Account account, long bytes) {
    requireNonNull(lease).charge(account, bytes);
  }

  /** Whether this came from the pool with nothing but zeros. */
  public boolean startedZeroed() {
    return lease != null && lease.startedZeroed;
  }

  /** Says what this holds, in case it leaks: a spec, or one of {@link Labels}. */
  public void label(Object label) {
    if (lease != null) {
      lease.label = label;
    }
  }

  /** Ends the charge early, if there is one. */
  public void refund() {
    if (lease != null) {
      lease.refund();
    }
  }

  /** Only before this object is shared. */
  public void setReferences(int count) {
    references = count;
  }
}
