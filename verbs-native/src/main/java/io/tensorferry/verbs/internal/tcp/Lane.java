package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.WorkStatus;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.security.cert.X509Certificate;
import java.util.Objects;
import java.util.concurrent.RejectedExecutionException;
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

  /** What the dialler must show; empty on the dialler's own end. */
  byte[] token() {
    return token.clone();
  }

  /** Starts to connect, for the first of the cell's pairs to ask. Off the loop. */
  synchronized void dial(byte[] peerToken) {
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
    ByteBuffer greeting = ByteBuffer.allocate(Framing.PREAMBLE_BYTES + Framing.TOKEN_BYTES);
    queue(greeting.put(Framing.preamble(Framing.ROLE_LANE)).put(peerToken).flip());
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

  /** Once its pairs have been removed. Any thread. */
  synchronized void close() {
    bootstrap.tokens().redeem(token);
    stop(WorkStatus.FLUSHED);
  }

  @Override
  void onPreamble(PreambleReader peer) throws IOException {
    if (peer.role() != Framing.ROLE_LANE) {
      throw new FramingException("the peer answered a lane as if it were a bootstrap connection");
    }
  }

  @Override
  void onSecured(X509Certificate peer) throws IOException {
    if (!belongsTo(peer)) {
      throw new Refusal("the lane reached another peer than the channel's");
    }
  }

  @Override
  boolean carriesMessages() {
    return false;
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

  private boolean onLoop(Runnable task) {
    try {
      poller.execute(task);
      return true;
    } catch (RejectedExecutionException e) {
      return false;
    }
  }
}
