package io.tensorferry.cluster.internal.broadcast;

import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.MessageLimits;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.internal.pool.Budget;
import org.jspecify.annotations.Nullable;

/** A topic's subscriber on this member, and the memory that its messages hold. */
final class Subscription {
  final Broadcasts.Subscriber subscriber;

  private final Broadcasts broadcasts;
  private final MessageLimits limits;
  private final Budget budget;

  Subscription(Broadcasts broadcasts, Broadcasts.Subscriber subscriber) {
    this.broadcasts = broadcasts;
    this.subscriber = subscriber;
    limits = broadcasts.local.settings.messageLimits();
    budget =
        new Budget(
            broadcasts.local.settings.budgetBytes,
            0,
            broadcasts.allTopics,
            broadcasts,
            broadcasts::admitWaiting);
  }

  static String missing(String topic) {
    return "it has no subscriber: call TensorCluster.subscribe("
        + Text.quote(topic)
        + ", subscriber) there";
  }

  /**
   * Null if the budget is too full.
   *
   * @throws IllegalStateException if the message is past a limit
   */
  @Nullable Admission tryAdmit(Descriptor layout) {
    String refusal = limits.refusal(layout);
    if (refusal != null) {
      throw new IllegalStateException(refusal);
    }
    long charge = Budget.chargeFor(layout);
    return budget.tryCharge(charge) ? new Admission(broadcasts.pool, layout, budget, charge) : null;
  }

  void end() {
    budget.stopWaiting();
  }

  String overBudget() {
    return "its subscriber holds "
        + budget.heldBytes()
        + " bytes of earlier broadcasts: close or keep() them, or raise"
        + " tensorferry.cluster.broadcast.budget and, if it is under twice that, tensorferry.max-native-memory";
  }
}
