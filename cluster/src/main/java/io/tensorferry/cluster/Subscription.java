package io.tensorferry.cluster;

import akka.actor.typed.ActorRef;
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

  final ActorRef<Broadcast.Received> subscriber;

  private final Broadcasts hub;
  private final MessageLimits limits;
  private final AtomicLong heldBytes = new AtomicLong();

  Subscription(Broadcasts hub, ActorRef<Broadcast.Received> subscriber) {
    this.hub = hub;
    this.subscriber = subscriber;
    limits = hub.node.settings.messageLimits();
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
  @Nullable Cargo tryAllocate(Descriptor layout) {
    String refusal = limits.refusal(layout);
    if (refusal != null) {
      throw new IllegalStateException(refusal);
    }
    long charge =
        layout.payloadBytes() + layout.encodedBytes() + OBJECT_CHARGE * (1 + layout.count());
    long held = heldBytes.get();
    if (held > 0 && held + charge > hub.node.settings.budgetBytes) {
      return null;
    }
    Cargo cargo = Cargo.allocate(hub.node.ferry.pool(), layout, this, charge);
    heldBytes.addAndGet(charge);
    return cargo;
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
    hub.execute(hub::admitWaiting);
  }
}
