package io.tensorferry.verbs.internal;

/** Takes completions, on the loop. Those of one send or receive queue come in posting order. */
@FunctionalInterface
public interface CompletionHandler {
  /**
   * A work request is back, and its memory is free. A successful send makes no claim of arrival,
   * and a failed one may still have arrived.
   *
   * @param bytes how much arrived; defined only for a successful receive
   * @param immediate the sender's number; defined only for a successful receive
   */
  void onCompletion(long workId, WorkStatus status, int bytes, int immediate);
}
