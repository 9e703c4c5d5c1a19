package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.VerbsException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.security.cert.X509Certificate;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** The extra connection of one matrix cell. It holds the cell's sends until its socket arrives. */
final class Lane extends Connection {
  private final TcpBootstrap bootstrap;
  private byte[] token = {};
  private boolean dialled;
  private boolean connecting;

  private Lane(Poller poller, TcpBootstrap bootstrap) {
    super(poller, bootstrap.isDialler());
    this.bootstrap = bootstrap;
  }

  static Lane open(Poller poller, TcpBootstrap bootstrap) {
    Lane lane = new Lane(poller, bootstrap);
    if (!lane.isDialler()) {
      lane.token = bootstrap.tokens().issue(lane);
    }
    return lane;
  }

  @Override
  byte[] token() {
    return token.clone();
  }

  @Override
  synchronized void dial(QueuePairAddress peer) {
    if (!isDialler()) {
      return;
    }
    byte[] peerToken = peer.token();
    if (peerToken.length != Framing.TOKEN_BYTES) {
      throw new VerbsException(
          "the peer's lane token has %d bytes, not %d: the peer must follow docs/contributing/tcp-framing.md"
              .formatted(peerToken.length, Framing.TOKEN_BYTES));
    }
    if (dialled) {
      return;
    }
    dialled = true;
    preamble = new PreambleReader(false);
    queue(Framing.laneGreeting(peerToken));
    // If the loop has stopped, there is no one left to tell.
    onLoop(this::connect);
  }

  /** Whether the channel's peer has this certificate, or has none either. Any thread. */
  boolean belongsTo(@Nullable X509Certificate peer) {
    return Objects.equals(peer, bootstrap.peerCertificate());
  }

  /** Takes over an accepted socket that showed our token. On the loop that accepted it. */
  synchronized void adopt(
      SocketChannel accepted, @Nullable TlsStream stream, SelectionKey acceptorKey) {
    // Not cancelled yet: if both loops share a selector, it could not be registered again.
    acceptorKey.interestOps(0);
    if (hasEnded() || !onLoop(() -> takeOver(acceptorKey))) {
      Sockets.close(accepted, acceptorKey);
      return;
    }
    socket = accepted;
    tlsStream = stream;
    queue(ByteBuffer.wrap(Framing.preamble(Framing.ROLE_LANE)));
  }

  @Override
  synchronized void onFabricClosed() {
    bootstrap.tokens().redeem(token);
    super.onFabricClosed();
  }

  @Override
  void onSecured(X509Certificate peer) throws IOException {
    if (!belongsTo(peer)) {
      throw new Refusal("the lane reached another peer than the channel's");
    }
  }

  @Override
  boolean isConnected() {
    return !connecting && super.isConnected();
  }

  @Override
  void onReady() {
    finishConnecting();
    super.onReady();
  }

  private void connect() {
    synchronized (this) {
      InetSocketAddress remote = bootstrap.remote();
      if (hasEnded()) {
        return;
      }
      try {
        if (remote == null) {
          throw new IOException("the bootstrap connection was never made");
        }
        SocketChannel opened = SocketChannel.open();
        socket = opened;
        Sockets.configure(opened);
        connecting = true;
        register(opened.connect(remote) ? SelectionKey.OP_READ : SelectionKey.OP_CONNECT);
      } catch (IOException e) {
        end(e);
      }
    }
    onReady();
  }

  private synchronized void finishConnecting() {
    if (connecting && socket != null) {
      try {
        connecting = !socket.finishConnect();
        Tls tls = bootstrap.tls();
        if (!connecting && tls != null) {
          secure(tls);
        }
      } catch (IOException e) {
        end(e);
      }
    }
  }

  private void takeOver(SelectionKey acceptorKey) {
    synchronized (this) {
      try {
        if (!hasEnded()) {
          register(SelectionKey.OP_READ);
        }
      } catch (IOException e) {
        end(e);
      }
      if (key != acceptorKey) {
        Sockets.cancel(acceptorKey);
      }
    }
    onReady();
  }
}
