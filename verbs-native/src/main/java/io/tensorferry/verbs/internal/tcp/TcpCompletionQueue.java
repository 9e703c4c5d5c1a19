package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.CompletionHandler;
import io.tensorferry.verbs.internal.CompletionQueue;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.soft.PendingCompletions;
import java.util.Arrays;
import java.util.List;

/** Drives the connections of its queue pairs, and reports what they finish. */
final class TcpCompletionQueue implements CompletionQueue {
  private final PendingCompletions pending;
  private final Runnable wake;
  private Connection[] connections = {};
  private boolean everArmed;

  TcpCompletionQueue(FabricContext context) {
    this.pending = new PendingCompletions(context);
    this.wake = context.wake();
  }

  @Override
  public int poll(CompletionHandler handler) {
    int work = 0;
    for (Connection connection : connections) {
      if (connection.pump()) {
        work = 1;
        connection.scheduleWakes(this);
      }
    }
    int reported = pending.drain(handler);
    // Last, so that what arrived before a goodbye or the end is reported before it.
    for (Connection connection : connections) {
      connection.deliver();
    }
    return Math.max(work, reported);
  }

  @Override
  public void arm() {
    everArmed = true;
    pending.arm();
  }

  PendingCompletions pending() {
    return pending;
  }

  void drive(Connection connection) {
    if (!List.of(connections).contains(connection)) {
      connections = Arrays.copyOf(connections, connections.length + 1);
      connections[connections.length - 1] = connection;
    }
  }

  /**
   * Wakes the channel at once, so only from a callback of the loop itself. A connection's end has
   * already scheduled a wake, but that one would come after the bootstrap's receiver is told.
   */
  void wakeIfDue(boolean ended) {
    if ((!pending.isEmpty() && pending.disarm()) || (ended && everArmed)) {
      wake.run();
    }
  }

  void scheduleWakeIfDue() {
    if (!pending.isEmpty()) {
      pending.wakeIfArmed();
    }
  }
}
