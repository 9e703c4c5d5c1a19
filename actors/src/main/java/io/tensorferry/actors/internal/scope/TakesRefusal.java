package io.tensorferry.actors.internal.scope;

/**
 * A send's token that hears of a full queue in the sender's own thread, instead of by an answer.
 * Answers would pile up in a mailbox while the sender outruns it.
 */
public interface TakesRefusal {
  void onRefused(Reason reason);
}
