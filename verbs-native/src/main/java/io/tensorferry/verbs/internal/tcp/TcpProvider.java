package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.Fabric;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.Provider;
import io.tensorferry.verbs.internal.ProviderKind;
import io.tensorferry.verbs.internal.VerbsException;
import java.nio.channels.SocketChannel;
import org.jspecify.annotations.Nullable;

/** Queue pairs over plain sockets, and the bootstrap connection that every channel starts with. */
public final class TcpProvider implements Provider {
  private final int nics;
  private final LaneTokens tokens = new LaneTokens();
  private final ClosingSockets closing = new ClosingSockets();

  /** With {@code nics} here and n at the peer, a channel uses {@code nics} × n connections. */
  public TcpProvider(int nics) {
    this.nics = nics;
  }

  /** Takes over a socket that this end dialled. A failure goes to the receiver. On the loop. */
  public Bootstrap dialled(Poller poller, SocketChannel connected) {
    return dialled(poller, connected, null);
  }

  /** With {@code tls}, the connection and its lanes are encrypted. */
  public Bootstrap dialled(Poller poller, SocketChannel connected, @Nullable Tls tls) {
    return new TcpBootstrap(poller, connected, true, tls, tokens, closing).start();
  }

  /**
   * Takes over a socket that a listener accepted. A failure goes to the receiver. If the socket
   * proves to be another channel's lane, it moves there and the receiver hears {@code onEnd("lane",
   * false)}. On the loop.
   */
  public Bootstrap accepted(Poller poller, SocketChannel socket) {
    return accepted(poller, socket, null);
  }

  /** With {@code tls}, the connection must start with a TLS handshake. */
  public Bootstrap accepted(Poller poller, SocketChannel socket, @Nullable Tls tls) {
    return new TcpBootstrap(poller, socket, false, tls, tokens, closing).start();
  }

  @Override
  public ProviderKind kind() {
    return ProviderKind.TCP;
  }

  @Override
  public Fabric open(FabricContext context) {
    if (!(context.bootstrap() instanceof TcpBootstrap bootstrap)) {
      throw new VerbsException(
          "tcp carries data on the bootstrap connection: make that with dialled or accepted");
    }
    return new TcpFabric(
        context,
        "tcp",
        nics,
        (local, remote) ->
            local == 0 && remote == 0 ? bootstrap : Lane.open(context.poller(), bootstrap));
  }

  @Override
  public void close() {
    closing.close();
  }
}
