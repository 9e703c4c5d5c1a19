package io.tensorferry.actors;

/** Why bytes were copied to the peer rather than handed over. Later releases may add more. */
public enum CopyReason {
  /** The two ends share no memory: {@link ChannelInfo#handOverProblem} says why. */
  NOT_SHARED,
  /** They were so few that a copy is cheaper. */
  SMALL,
  /**
   * The sender could still write to them, since another handle to their allocation was open, or
   * they were under half of it, scattered or misaligned. Give the last handle, or seal the tensor.
   */
  LENT,
  /** They lay in wrapped memory, a mapped file, a GPU or a pool that is no actor system's. */
  NOT_IN_POOL,
  /** The receiver supplied memory for them, or receives on a GPU. */
  RECEIVERS_MEMORY,
  /** An end was short of descriptors or mappings, or the peer holds very many messages. */
  LIMIT
}
