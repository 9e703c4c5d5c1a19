package io.tensorferry.verbs.internal.os;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.OptionalLong;

/** Linux's word on which user has a TCP socket of this host. Thread-safe, and off the loop. */
public interface SocketOwners {
  /**
   * The user's id as this process sees it, or empty if no process has that socket open. The kernel
   * shows a closed socket as root's, which must not count.
   *
   * @param remote with port 0 for a listening socket
   * @param sinceNs a {@link System#nanoTime} by which the socket existed
   */
  OptionalLong ownerOf(InetSocketAddress local, InetSocketAddress remote, long sinceNs)
      throws IOException;
}
