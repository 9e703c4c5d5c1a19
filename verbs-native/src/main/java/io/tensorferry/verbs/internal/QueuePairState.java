package io.tensorferry.verbs.internal;

/** The states of a reliable-connected queue pair, in the order in which it takes them. */
public enum QueuePairState {
  RESET,
  INIT,
  RTR,
  RTS,
  ERR
}
