package io.tensorferry.verbs.internal.ibverbs;

/** The verbs that are inline functions in C, and so are reached through a driver's pointers. */
interface DataPath {
  int postSend(long pair, long chain, long refusedOut);

  int postReceive(long pair, long chain, long refusedOut);

  int poll(long queue, int capacity, long completions);

  int requestNotification(long queue);
}
