package io.tensorferry.verbs.internal;

/**
 * One end of a reliable, ordered connection. Each send fills the peer's oldest posted receive, so
 * the caller must know that one is there. Every posted request completes exactly once, unless the
 * fabric is closed first. An illegal call throws {@link VerbsException} and changes nothing.
 */
public interface QueuePair {
  QueuePairState state();

  QueuePairAddress address();

  /**
   * Whether a send that arrives before its receive is posted waits for it. It may hold up the
   * fabric's other traffic meanwhile, so post the receive at once. The two ends of a pair agree.
   */
  default boolean holdsEarlySends() {
    return false;
  }

  /**
   * A number that changes as the bytes of an unfinished send leave, where the provider can see
   * that. It tells a slow link from a dead one. On the loop.
   */
  default long sendProgress() {
    return 0;
  }

  /** Like {@link #sendProgress}, for the bytes of an unfinished receive. */
  default long receiveProgress() {
    return 0;
  }

  /** RESET to INIT. Off the loop. */
  void toInit();

  /**
   * INIT to RTR, with the smaller MTU and message size of the two ends. It does not wait for the
   * peer's own transition, so success does not prove that the peer is reachable. Off the loop.
   */
  void toReadyToReceive(QueuePairAddress peer);

  /** RTR to RTS. Off the loop. */
  void toReadyToSend();

  /**
   * Any state but RESET to ERR. What is outstanding then completes, as {@link WorkStatus#FLUSHED}
   * unless it had finished. On the loop; idempotent.
   */
  void toError();

  /**
   * Queues a send of the list's bytes, which may be none. Legal in RTS, and in ERR, where it is
   * flushed. The list can be reused at once. On the loop.
   */
  void postSend(long workId, ScatterList source, int immediate);

  /** Queues a receive. Legal from INIT on; in ERR it is flushed. On the loop. */
  void postReceive(long workId, ScatterList target);

  /**
   * Hands what was queued to the device, as one chain. The caller polls afterwards, and arms again
   * before it sleeps. On the loop.
   */
  void submit();
}
