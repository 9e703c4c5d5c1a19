package io.tensorferry.tensors.internal.pool;

import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Ties;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The pool memory that the received messages of one channel, or of one broadcast topic, hold.
 * Charged in one place, such as a loop, and refunded anywhere.
 */
public final class Budget implements Account {
  /**
   * What a message, a tensor or a metadata entry counts for its objects, so that the heap is
   * bounded too.
   */
  private static final long OBJECT_CHARGE = 1024;

  private final long limitBytes;
  private final long guaranteedBytes;
  private final SharedBudget shared;
  private final Executor loop;
  private final Runnable onRefund;
  private final AtomicLong heldBytes = new AtomicLong();
  private final AtomicBoolean wantsWake = new AtomicBoolean();

  /** Whether this waits for other budgets' refunds too. */
  private boolean borrowing;

  /** {@code onRefund} runs on the loop when a charge that was refused may now fit. */
  public Budget(
      long limitBytes,
      long guaranteedBytes,
      SharedBudget shared,
      Executor loop,
      Runnable onRefund) {
    this.limitBytes = limitBytes;
    this.guaranteedBytes = guaranteedBytes;
    this.shared = shared;
    this.loop = loop;
    this.onRefund = onRefund;
  }

  public static long chargeFor(Descriptor message) {
    return message.payloadBytes() + heapChargeFor(message);
  }

  /** No less than the heap that a message takes. */
  public static long heapChargeFor(Descriptor message) {
    Ties ties = message.ties();
    int objects =
        Math.max(1, ties == null ? message.count() : ties.count()) + message.metadata().size();
    return 4L * message.encodedBytes() + OBJECT_CHARGE * objects;
  }

  public long heldBytes() {
    return heldBytes.get();
  }

  public boolean tryCharge(long bytes) {
    if (!chargeIfItFits(bytes)) {
      wantsWake.set(true);
      // A refund between the refusal and the flag would wake nobody.
      if (!chargeIfItFits(bytes)) {
        return false;
      }
    }
    if (borrowing) {
      stopWaiting();
    }
    return true;
  }

  @Override
  public void refund(long bytes) {
    shared.adjust(add(-bytes));
    wake();
  }

  void wake() {
    if (wantsWake.get() && wantsWake.compareAndSet(true, false)) {
      try {
        loop.execute(onRefund);
      } catch (RejectedExecutionException e) {
        // The actor system has terminated, so nothing waits any more.
      }
    }
  }

  public void stopWaiting() {
    borrowing = false;
    wantsWake.set(false);
    shared.setWaiting(this, false);
  }

  private boolean chargeIfItFits(long bytes) {
    long held = heldBytes.get();
    long loan = 0;
    // One that holds nothing takes any message, so no other can starve it.
    if (held > 0) {
      loan = borrowed(held + bytes) - borrowed(held);
      if (held + bytes > limitBytes || (loan > 0 && !tryBorrow(loan))) {
        return false;
      }
    }
    shared.adjust(add(bytes) - loan);
    return true;
  }

  private boolean tryBorrow(long bytes) {
    if (shared.tryBorrow(bytes)) {
      return true;
    }
    borrowing = true;
    shared.setWaiting(this, true);
    return shared.tryBorrow(bytes);
  }

  /** Changes what is held, and returns by how much that changes the loan. */
  private long add(long bytes) {
    long before = heldBytes.getAndAdd(bytes);
    return borrowed(before + bytes) - borrowed(before);
  }

  private long borrowed(long held) {
    return Math.max(0, held - guaranteedBytes);
  }
}
