package io.tensorferry.verbs.internal.memory;

import io.tensorferry.verbs.internal.os.Descriptors;
import java.util.concurrent.atomic.AtomicInteger;

/** What a peer needs to find a slab's memfd among this process's descriptors. Thread-safe. */
public final class SharedFile {
  public static final int NO_DESCRIPTOR = -1;

  private static final AtomicInteger OPEN = new AtomicInteger();

  private final long id;
  private final AtomicInteger descriptor;

  /** Takes over {@code descriptor}, unless that is {@link #NO_DESCRIPTOR}. */
  public SharedFile(long id, int descriptor) {
    this.id = id;
    this.descriptor = new AtomicInteger(descriptor);
    OPEN.addAndGet(descriptor == NO_DESCRIPTOR ? 0 : 1);
  }

  /** How many descriptors all such files hold in this process. */
  public static int openDescriptors() {
    return OPEN.get();
  }

  /** The random number in the file's name, the same in every process. */
  public long id() {
    return id;
  }

  /** {@link #NO_DESCRIPTOR} if this process maps the file but cannot pass it on. */
  public int descriptor() {
    return descriptor.get();
  }

  /** Only the first call has an effect. */
  public void close() {
    int open = descriptor.getAndSet(NO_DESCRIPTOR);
    if (open != NO_DESCRIPTOR) {
      Descriptors.close(open);
      OPEN.decrementAndGet();
    }
  }
}
