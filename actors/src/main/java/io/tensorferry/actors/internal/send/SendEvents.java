package io.tensorferry.actors.internal.send;

import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.internal.scope.Reason;

/** Where the answers to a channel's sends go. Any thread. */
public interface SendEvents {
  /** The send's one answer. Its memory is free. */
  void answer(Outgoing send, Outcome outcome, Reason reason);
}
