package io.tensorferry.tensors.internal.pool;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import org.jspecify.annotations.Nullable;

/** One use of a pool block. If its storage is collected before it ends, that is a leak. */
final class Lease extends PhantomReference<Storage> {
  private static final VarHandle CHARGE =
      Handles.field(MethodHandles.lookup(), "charge", long.class);

  final Block block;
  final boolean startedZeroed;

  /** What {@link Labels} made of the latest message or spec. A stale read does no harm. */
  @Nullable Object label;

  private @Nullable Account account;

  @SuppressWarnings("UnusedVariable") // Read through its handle.
  private long charge;

  Lease(Storage storage, Block block, boolean startedZeroed, ReferenceQueue<Storage> leaks) {
    super(storage, leaks);
    this.block = block;
    this.startedZeroed = startedZeroed;
  }

  void charge(Account payer, long bytes) {
    account = payer;
    charge = bytes;
  }

  boolean wasReceived() {
    return account != null;
  }

  void refund() {
    if (account != null) {
      long bytes = (long) CHARGE.getAndSet(this, 0L);
      if (bytes != 0) {
        account.refund(bytes);
      }
    }
  }

  /** Frees the block, and says whether this lease still held it. */
  boolean end() {
    // The block first, so that whoever the refund wakes finds it free.
    boolean held = block.end(this);
    refund();
    return held;
  }
}
