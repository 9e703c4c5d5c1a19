package io.tensorferry.actors;

import io.tensorferry.actors.internal.Reason;

/** Where the answers to a channel's sends go. Any thread. */
interface SendEvents {
  /** The send's one answer. Its memory is free. */
  void answer(Outgoing send, Outcome outcome, Reason reason);
}
