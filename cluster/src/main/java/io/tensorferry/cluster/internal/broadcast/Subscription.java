package io.tensorferry.cluster.internal.broadcast;

import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.MessageLimits;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.internal.pool.Account;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** A topic's subscriber on this member, and the memory that its messages hold. */
final class Subscription implements Account {
  /** What a message and each tensor count for their objects, so that the heap is bounded too. */
  private static final long OBJECT_CHARGE = 1024;

  final Broadcasts.Subscriber subscriber;

  private final Broadcasts broadcasts;
  private final MessageLimits limits;
  private final AtomicLong heldBytes = new AtomicLong();

  Subscription(Broadcasts broadcasts, Broadcasts.Subscriber subscriber) {
    this.broadcasts = broadcasts;
    this.subscriber = subscriber;
    limits = broadcasts.local.settings.messageLimits();
  }

  static String missing(String topic) {
    return "it has no subscriber: call TensorCluster.subscribe("
        + Text.quote(topic)
        + ", subscriber) there";
  }

  /**
   * Null if the budget is too full.
   *
   * @throws IllegalStateException if the message is past a limit, or the pool has no room
   */
  @Nullable MessageBytes tryAllocate(Descriptor layout) {
    String refusal = limits.refusal(layout);
    if (refusal != null) {
      throw new IllegalStateException(refusal);
    }
    long charge =
        layout.payloadBytes() + layout.encodedBytes() + OBJECT_CHARGE * (1 + layout.count());
    long held = heldBytes.get();
    if (held > 0 && held + charge > broadcasts.local.settings.budgetBytes) {
      return null;
    }
    MessageBytes memory =
        MessageBytes.allocate(broadcasts.local.ferry.pool(), layout, this, charge);
    heldBytes.addAndGet(charge);
    return memory;
  }

  String overBudget() {
    return "its subscriber holds "
        + heldBytes.get()
        + " bytes of earlier broadcasts: close or keep() them, or raise"
        + " tensorferry.cluster.broadcast.budget";
  }

  @Override
  public void refund(long bytes) {
    heldBytes.addAndGet(-bytes);
    broadcasts.execute(broadcasts::admitWaiting);
  }
}
