package io.tensorferry.actors;

/** Where a channel puts the tensors that it receives. */
public enum ReceiveMode {
  /** In the pool, under the channel's byte budget. */
  POOL,
  /**
   * In buffers {@linkplain Channel#post posted} ahead, in order. A message waits for the next one.
   */
  POSTED,
  /** Wherever the handler says, in answer to a {@link Channel.Offer}. */
  OFFERS
}
