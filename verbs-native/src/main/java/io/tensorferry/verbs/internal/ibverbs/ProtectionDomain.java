package io.tensorferry.verbs.internal.ibverbs;

import com.sun.jna.Native;
import io.tensorferry.verbs.internal.Region;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.lang.ref.Reference;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** A device's one protection domain, which owns every registration made in it. Off the loop. */
final class ProtectionDomain implements RegionCache.Registrar {
  private final long pointer;
  private final Set<Registration> registrations = ConcurrentHashMap.newKeySet();

  // Registrations run side by side, but never beside close().
  private final ReadWriteLock lock = new ReentrantReadWriteLock();
  private boolean closed;

  ProtectionDomain(long context) {
    pointer = Libibverbs.created("ibv_alloc_pd", Libibverbs.ibv_alloc_pd(context));
  }

  long pointer() {
    return pointer;
  }

  @Override
  public Region register(Memory memory, Runnable onClosed) {
    lock.readLock().lock();
    try {
      if (closed) {
        throw new VerbsException("the ibverbs provider is closed");
      }
      int access = memory.isWritable() ? Abi.IBV_ACCESS_LOCAL_WRITE : 0;
      long region = Libibverbs.ibv_reg_mr(pointer, memory.address(), memory.length(), access);
      if (region == 0) {
        int errno = Native.getLastError();
        throw new VerbsException(
            "ibv_reg_mr of " + memory.length() + " bytes",
            errno,
            errno == Abi.ENOMEM || errno == Abi.EPERM
                ? "raise `ulimit -l` or register less memory"
                : "check that the range is mapped and allows the requested access");
      }
      Registration registration = new Registration(region, onClosed);
      registrations.add(registration);
      return registration;
    } finally {
      lock.readLock().unlock();
      Reference.reachabilityFence(memory);
    }
  }

  /** Call once, when no queue pair is left. */
  void close() {
    lock.writeLock().lock();
    try {
      closed = true;
      registrations.forEach(Registration::close);
      Libibverbs.ibv_dealloc_pd(pointer);
    } finally {
      lock.writeLock().unlock();
    }
  }

  private final class Registration implements Region {
    private final long region;
    private final int localKey;
    private final Runnable onClosed;

    Registration(long region, Runnable onClosed) {
      this.region = region;
      this.localKey = RawMemory.getInt(region + Abi.Mr.LKEY);
      this.onClosed = onClosed;
    }

    @Override
    public int localKey() {
      return localKey;
    }

    // It leaves the set last, so that the domain's close() waits here for a call in progress.
    @Override
    public synchronized void close() {
      if (registrations.contains(this)) {
        Libibverbs.ibv_dereg_mr(region);
        registrations.remove(this);
        onClosed.run();
      }
    }
  }
}
