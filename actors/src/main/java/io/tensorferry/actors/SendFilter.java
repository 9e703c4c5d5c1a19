package io.tensorferry.actors;

import io.tensorferry.actors.internal.akka.ChannelMailbox;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.scope.TakesRefusal;
import io.tensorferry.actors.internal.send.Outgoing;
import io.tensorferry.actors.internal.send.SendGate;
import io.tensorferry.actors.internal.stats.Statistics;

/** Puts a channel's commands before its {@link SendGate}, in the thread that tells them. */
final class SendFilter extends ChannelMailbox.Filter implements Channel.Command {
  private final SendGate gate;
  private final EventPublisher events;
  private final Statistics statistics;

  SendFilter(SendGate gate, EventPublisher events, Statistics statistics) {
    this.gate = gate;
    this.events = events;
    this.statistics = statistics;
  }

  @Override
  public boolean admits(Object message) {
    if (message instanceof Send send) {
      return admits(send);
    }
    if (message instanceof Operations.Close) {
      gate.close();
    } else if (message == Operations.RESUME) {
      gate.resume();
      return false;
    }
    return true;
  }

  private boolean admits(Send send) {
    Outgoing outgoing = send.outgoing;
    if (outgoing.gate != null || send.isClaimed()) {
      events.answer(outgoing, Outcome.NOT_SENT, Operation.USED_TWICE);
      return false;
    }
    Reason refusal = gate.admit(outgoing);
    if (refusal != null && send.claimFor(events)) {
      statistics.onFailedSend(Outcome.NOT_SENT);
      if (refusal.needsResume() && outgoing.token instanceof TakesRefusal sender) {
        outgoing.releaseMemory();
        sender.onRefused(refusal);
      } else {
        outgoing.refuse(events, gate.undelivered, refusal);
      }
    }
    return refusal == null;
  }
}
