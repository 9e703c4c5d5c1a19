package io.tensorferry.verbs.internal.tcp;

import static java.util.Objects.requireNonNull;

import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.WorkStatus;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.security.cert.X509Certificate;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/** The first connection of a channel: bootstrap messages, and the pairs of matrix cell (0, 0). */
final class TcpBootstrap extends Connection implements Bootstrap {
  private static final int MAX_QUEUED_BYTES = 16 << 20;

  private final LaneTokens tokens;
  private final ClosingSockets closing;
  private final @Nullable InetSocketAddress remote;
  private final @Nullable Tls tls;
  private volatile @Nullable X509Certificate peerCertificate;

  // Only the loop touches these.
  private final ArrayDeque<byte[]> inbox = new ArrayDeque<>(4);
  private @Nullable Receiver receiver;
  private @Nullable String undeliveredEnd;
  private boolean malformed;
  private boolean refused;
  private boolean delivering;

  TcpBootstrap(
      Poller poller,
      SocketChannel connected,
      boolean dialler,
      @Nullable Tls tls,
      LaneTokens tokens,
      ClosingSockets closing) {
    super(poller, dialler);
    this.tls = tls;
    this.tokens = tokens;
    this.closing = closing;
    this.remote = (InetSocketAddress) connected.socket().getRemoteSocketAddress();
    socket = connected;
    preamble = new PreambleReader(!dialler);
  }

  synchronized TcpBootstrap start() {
    try {
      if (remote == null) {
        throw new IOException("the socket is not connected");
      }
      Sockets.configure(requireNonNull(socket));
      register(SelectionKey.OP_READ);
      if (tls != null) {
        secure(tls);
      }
      queue(ByteBuffer.wrap(Framing.preamble(Framing.ROLE_BOOTSTRAP)));
      flush();
    } catch (IOException e) {
      end(e);
    }
    return this;
  }

  LaneTokens tokens() {
    return tokens;
  }

  @Nullable InetSocketAddress remote() {
    return remote;
  }

  @Nullable Tls tls() {
    return tls;
  }

  @Override
  public @Nullable X509Certificate peerCertificate() {
    return peerCertificate;
  }

  @Override
  public void receiveWith(Receiver next) {
    synchronized (this) {
      receiver = next;
      flush();
    }
    if (undeliveredEnd != null) {
      // Not from inside this call: the caller may still be setting itself up.
      poller.execute(this::deliver);
    }
  }

  @Override
  public void send(byte[] message) {
    if (message.length > Framing.MAX_MESSAGE_BYTES) {
      throw new VerbsException(
          "a bootstrap message of %d bytes is beyond the limit of %d: send less"
              .formatted(message.length, Framing.MAX_MESSAGE_BYTES));
    }
    synchronized (this) {
      if (hasEnded()) {
        return;
      }
      if (writer.queuedBytes() + message.length > MAX_QUEUED_BYTES) {
        end("the peer has stopped reading its connection", false);
      } else {
        ByteBuffer frame =
            ByteBuffer.allocate(Framing.HEADER_BYTES + message.length)
                .order(ByteOrder.LITTLE_ENDIAN);
        Framing.putHeader(frame, Framing.TYPE_MESSAGE, 0, message.length, 0);
        queue(frame.put(message).flip());
        flush();
      }
    }
    // This write may have finished sends that waited for the selector.
    scheduleWakes(null);
    if (undeliveredEnd != null) {
      deliver();
    }
  }

  @Override
  public synchronized boolean hasUnsent() {
    return writer.queuedBytes() > 0;
  }

  @Override
  public synchronized int packetsReceived() {
    return socket == null || !socket.isOpen() ? 0 : TcpInfo.segmentsIn(socket);
  }

  @Override
  public synchronized void promptIfSilent(boolean briefly) {
    if (preamble != null && !hasEnded()) {
      queue(Framing.prompt(briefly ? 2 : 32 << 10));
      flush();
    }
  }

  @Override
  public synchronized void close() {
    inbox.clear();
    undeliveredEnd = null;
    if (hasEnded()) {
      return;
    }
    write(NO_PAIRS, Long.MAX_VALUE);
    // Without queue pairs so little was written that it has left already.
    if (hasCarriedPairs()) {
      ByteBuffer unsent = tlsStream == null ? ByteBuffer.allocate(0) : tlsStream.finish();
      tlsStream = null;
      if (closing.adopt(poller, requireNonNull(socket), unsent)) {
        socket = null;
      }
    }
    stop(WorkStatus.FLUSHED);
    scheduleWakes(null);
  }

  @Override
  void onPreamble(PreambleReader peer) throws IOException {
    if (peer.role() == Framing.ROLE_BOOTSTRAP) {
      return;
    }
    if (isDialler()) {
      throw new FramingException("the peer answered a bootstrap connection as if it were a lane");
    }
    Lane lane = tokens.redeem(peer.token());
    // Tokens are shared by a process's listeners, of which another may have no TLS.
    if (lane == null || !lane.belongsTo(peerCertificate)) {
      end("a lane showed an unknown token", false);
      return;
    }
    SocketChannel moved = requireNonNull(socket);
    socket = null;
    lane.adopt(moved, tlsStream, requireNonNull(key));
    end("lane", false);
  }

  @Override
  void onSecured(X509Certificate peer) {
    peerCertificate = peer;
  }

  // It is the channel's, and outlasts each fabric.
  @Override
  synchronized void onFabricClosed() {}

  @Override
  void onRefusal() {
    refused = true;
  }

  @Override
  boolean carriesMessages() {
    return true;
  }

  @Override
  boolean isReceiving() {
    return receiver != null;
  }

  @Override
  int maxMessageBytes() {
    return Math.min(super.maxMessageBytes(), receiver == null ? 0 : receiver.maxMessageBytes());
  }

  @Override
  void onMessage(byte[] message) {
    inbox.add(message);
  }

  @Override
  void onEnd(String cause, boolean brokeFraming) {
    boolean ungreeted = isDialler() && preamble != null && !brokeFraming && !refused;
    undeliveredEnd =
        ungreeted && tls == null
            ? cause
                + ", before any greeting, so it is no Tensorferry listener or one that is stopping: check the host and port"
            : cause;
    malformed = brokeFraming;
  }

  @Override
  void deliver() {
    if ((inbox.isEmpty() && undeliveredEnd == null) || delivering || receiver == null) {
      return;
    }
    delivering = true;
    try {
      while (!inbox.isEmpty()) {
        receiver.onMessage(inbox.remove());
      }
      String cause = undeliveredEnd;
      if (cause != null) {
        undeliveredEnd = null;
        if (refused) {
          receiver.onRefusal(cause);
        } else {
          receiver.onEnd(cause, malformed);
        }
      }
    } finally {
      delivering = false;
    }
  }
}
