package io.tensorferry.actors;

/**
 * Where a channel puts the tensors that it receives. In each mode the channel owns the memory until
 * the handler gets it in a {@link Channel.Received} or {@link Channel.Returned}. Later releases may
 * add modes.
 */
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
