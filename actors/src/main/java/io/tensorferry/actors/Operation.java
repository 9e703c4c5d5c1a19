package io.tensorferry.actors;

import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.tensors.internal.pool.Handles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/** A user's command. Either a running channel applies it, or it is refused for a stopped one. */
abstract class Operation implements Channel.Command {
  static final Reason USED_TWICE =
      Reason.of("this command was told to a channel before: make a new one each time");
  private static final VarHandle CLAIMED =
      Handles.field(MethodHandles.lookup(), "claimed", boolean.class);

  private volatile boolean claimed;

  /** On the channel's loop, in any state. */
  abstract void applyTo(ChannelActor channel);

  /** Answers for a channel that has stopped. Any thread. */
  void refuse(ClosedChannel closed, EventPublisher events) {}

  /** True once: for the channel that gets to use the memory which this command holds. */
  final boolean claim() {
    return CLAIMED.compareAndSet(this, false, true);
  }

  final boolean isClaimed() {
    return claimed;
  }

  final void checkUnused() {
    if (claimed) {
      throw new IllegalStateException("set a send's options before telling it to a channel");
    }
  }
}
