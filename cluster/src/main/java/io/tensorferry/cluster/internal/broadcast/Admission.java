package io.tensorferry.cluster.internal.broadcast;

import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.pool.Account;
import io.tensorferry.tensors.internal.pool.Allocator;
import org.jspecify.annotations.Nullable;

/**
 * One message's charge to its topic's budget, and the memory that it pays for: this member's own
 * once a piece needs it, or what a member on this host has handed over. In the broadcasts' actor.
 */
final class Admission {
  private final Allocator pool;
  private final Descriptor layout;
  private final Account budget;
  private final long charge;

  private @Nullable MessageBytes memory;

  /** If so, the memory has taken the charge over. */
  private boolean sealed;

  /** {@code budget} has been charged. */
  Admission(Allocator pool, Descriptor layout, Account budget, long charge) {
    this.pool = pool;
    this.layout = layout;
    this.budget = budget;
    this.charge = charge;
  }

  /** Allocates it if there is none yet, and throws if the pool has no room. */
  MessageBytes memory() {
    if (memory == null) {
      memory = MessageBytes.allocate(pool, layout);
    }
    return memory;
  }

  /** Replaces the pieces so far. Only before the seal. */
  void adopt(TensorMessage whole) {
    MessageBytes adopted = MessageBytes.adopt(whole, layout);
    if (memory != null) {
      memory.release();
    }
    memory = adopted;
  }

  /** The message has arrived. */
  void seal() {
    if (!sealed) {
      memory().seal(budget, charge);
      sealed = true;
    }
  }

  void release() {
    if (memory != null) {
      memory.release();
    }
    if (!sealed) {
      budget.refund(charge);
    }
  }
}
