package io.tensorferry.verbs.internal.ibverbs;

/** Never used itself: {@link DataPaths} binds one copy of this class to each driver. */
final class DataPathTemplate implements DataPath {
  @Override
  public int postSend(long pair, long chain, long refusedOut) {
    return post_send(pair, chain, refusedOut);
  }

  @Override
  public int postReceive(long pair, long chain, long refusedOut) {
    return post_recv(pair, chain, refusedOut);
  }

  @Override
  public int poll(long queue, int capacity, long completions) {
    return poll_cq(queue, capacity, completions);
  }

  @Override
  public int requestNotification(long queue) {
    return req_notify_cq(queue, 0);
  }

  private static native int post_send(long pair, long chain, long refusedOut);

  private static native int post_recv(long pair, long chain, long refusedOut);

  private static native int poll_cq(long queue, int capacity, long completions);

  private static native int req_notify_cq(long queue, int solicitedOnly);
}
