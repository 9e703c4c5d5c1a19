package io.tensorferry.actors.internal.bootstrap;

import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.channels.SelectableChannel;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Closes sockets whose failure to close nobody could act on. */
public final class Sockets {
  private static final Logger LOG = LoggerFactory.getLogger(Sockets.class);

  private Sockets() {}

  public static void close(SelectableChannel socket) {
    try {
      socket.close();
    } catch (IOException e) {
      LOG.debug("A socket did not close cleanly", e);
    }
  }

  public static Endpoint endpointOf(InetSocketAddress address) {
    return Endpoint.of(address.getAddress().getHostAddress(), address.getPort());
  }
}
