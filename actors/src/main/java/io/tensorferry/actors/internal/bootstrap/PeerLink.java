package io.tensorferry.actors.internal.bootstrap;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.internal.config.ChannelLimits;
import io.tensorferry.actors.internal.scope.Ending;
import io.tensorferry.protocol.internal.BootstrapCodec;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.BootstrapMessage.Abort;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.verbs.internal.Bootstrap;
import java.security.cert.X509Certificate;
import java.util.ArrayDeque;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The bootstrap connection in terms of messages. It hands over one message per call of {@link
 * #next}, so one that comes early waits, in order. On the loop.
 */
public final class PeerLink implements Bootstrap.Receiver {
  /** An honest peer is at most two messages ahead. */
  private static final int MAX_EARLY_MESSAGES = 8;

  /** A failed NIC takes many cells at once. Each can be lost once, and take over control once. */
  private static final int MAX_EARLY_PAIR_NEWS = 2 * Limits.MAX_NICS * Limits.MAX_NICS;

  public interface Listener {
    void onMessage(BootstrapMessage message);

    /** The connection is of no more use. Not called after {@link #close}. */
    void onEnd(Kind kind, String cause);
  }

  public final Endpoint peer;
  public final boolean dialler;

  private final ArrayDeque<BootstrapMessage> early = new ArrayDeque<>();
  private @Nullable Bootstrap bootstrap;
  private @Nullable BootstrapMessage unsent;
  private @Nullable Listener listener;

  /** Until it is over, it gets every message and only an abort is sent besides its own. */
  private @Nullable SecretExchange exchange;

  private boolean knowsSecret;
  private @Nullable Ending ending;
  private Runnable onClose = () -> {};
  private Runnable onHeartbeat = () -> {};
  private boolean spoke;
  private boolean wanted;
  private boolean closed;
  private long heard;
  private int maxBytes = Limits.MAX_HANDSHAKE_BYTES;
  private int maxNesting = Limits.MAX_NESTING;

  public PeerLink(Endpoint peer, boolean dialler) {
    this.peer = peer;
    this.dialler = dialler;
  }

  public void attach(Bootstrap connection) {
    attach(connection, null);
  }

  /** With {@code first}, nothing is sent or handed over before the peer has proved the secret. */
  public void attach(Bootstrap connection, @Nullable SecretExchange first) {
    bootstrap = connection;
    exchange = first;
    if (first != null) {
      first.start();
    } else if (unsent != null) {
      send(unsent);
    }
    connection.receiveWith(this);
  }

  void onSecretProved() {
    exchange = null;
    knowsSecret = true;
    if (unsent != null) {
      send(unsent);
    }
  }

  public boolean isEncrypted() {
    return certificate() != null;
  }

  /** The peer, with what it has proved and what it claims in {@code terms}. */
  public PeerDetails describe(BootstrapMessage.@Nullable Terms terms) {
    return new PeerDetails(
        peer,
        terms == null ? "" : terms.name(),
        terms == null ? Map.of() : terms.metadata(),
        certificate(),
        knowsSecret);
  }

  boolean isOver() {
    return closed || ending != null;
  }

  public void limit(ChannelLimits limits) {
    maxBytes = limits.handshakeBytes();
    maxNesting = limits.nesting();
  }

  public boolean isConnected() {
    return bootstrap != null;
  }

  public Bootstrap bootstrap() {
    return requireNonNull(bootstrap);
  }

  /** A count that grows with every message from the peer. */
  public long heard() {
    return heard;
  }

  public void onHeartbeat(Runnable action) {
    onHeartbeat = action;
  }

  /** Replaces the listener, and tells it at once if the connection has ended. */
  public void listen(Listener next) {
    listener = next;
    if (ending != null) {
      next.onEnd(ending.kind(), ending.cause());
    }
  }

  /** Asks for one more message, which may come during this call. */
  public void next() {
    wanted = true;
    handOver();
  }

  /** Keeps a message that was handed over for the next listener. */
  void putBack(BootstrapMessage message) {
    early.addFirst(message);
  }

  /** Before the connection is up and the secret is proved, only the hello can be sent. */
  public void send(BootstrapMessage message) {
    spoke = true;
    unsent = bootstrap == null || exchange != null ? message : null;
    if (unsent == null) {
      sendAtOnce(message);
    }
  }

  void sendAtOnce(BootstrapMessage message) {
    if (bootstrap != null) {
      bootstrap.send(BootstrapCodec.encode(message));
    }
  }

  /** Tells the peer why, if it can still hear, and closes. */
  public void abort(String code, String reason) {
    if (!closed) {
      // A dialler's own trouble may name its files, which a stranger must not learn.
      boolean withheld = dialler && exchange != null;
      sendAtOnce(new Abort(code, withheld ? "it could not authenticate" : Text.reason(reason)));
    }
    close();
  }

  /** Runs {@code action} on the close, to stop a dial that is under way. */
  void onClose(Runnable action) {
    onClose = action;
  }

  public void close() {
    if (!closed) {
      closed = true;
      onClose.run();
      if (bootstrap != null) {
        bootstrap.close();
      }
    }
  }

  /** Reports the end to this listener and any later one. */
  void end(Kind kind, String cause) {
    if (ending == null && !closed) {
      ending = new Ending(kind, cause);
      if (listener != null) {
        listener.onEnd(kind, cause);
      }
    }
  }

  @Override
  public int maxMessageBytes() {
    if (exchange == null && (dialler || spoke)) {
      return maxBytes;
    }
    return heard == 0
        ? Math.min(maxBytes, Limits.MAX_HELLO_BYTES)
        : Limits.MAX_BYTES_BEFORE_WELCOME;
  }

  @Override
  public void onMessage(byte[] bytes) {
    if (ending != null) {
      return;
    }
    BootstrapMessage message;
    try {
      message = BootstrapCodec.decode(bytes, maxNesting);
    } catch (ProtocolException e) {
      onEnd(String.valueOf(e.getMessage()), true);
      return;
    }
    if (exchange == null) {
      heard++;
    }
    if (message instanceof BootstrapMessage.Heartbeat) {
      onHeartbeat.run();
    } else if (message instanceof Abort abort) {
      onAbort(abort);
    } else if (exchange != null && isStep(message)) {
      exchange.onMessage(message);
    } else if (early.size() >= (spoke ? maxEarly(message) : 1) && isStep(message)) {
      onEnd("it sent too many handshake messages out of turn", true);
    } else if (isStep(message)) {
      early.addLast(message);
      handOver();
    }
  }

  @Override
  public void onEnd(String cause, boolean malformed) {
    if (malformed) {
      end(Kind.PROTOCOL_ERROR, "the peer broke the protocol: " + Text.reason(cause));
    } else {
      end(Kind.PEER_LOST, "the connection was lost: " + Text.reason(cause));
    }
  }

  @Override
  public void onRefusal(String cause) {
    end(Kind.UNAUTHENTICATED, Text.reason(cause));
  }

  private @Nullable X509Certificate certificate() {
    return bootstrap == null ? null : bootstrap.peerCertificate();
  }

  private static int maxEarly(BootstrapMessage message) {
    return message instanceof BootstrapMessage.PairNews ? MAX_EARLY_PAIR_NEWS : MAX_EARLY_MESSAGES;
  }

  private static boolean isStep(BootstrapMessage message) {
    return !(message instanceof BootstrapMessage.Unknown);
  }

  private void onAbort(Abort abort) {
    switch (abort.code()) {
      case Abort.REJECTED -> end(Kind.REJECTED, "the peer rejected it: " + abort.reason());
      case Abort.UNAUTHENTICATED ->
          end(Kind.UNAUTHENTICATED, "the peer reports that " + abort.reason());
      case Abort.INCOMPATIBLE -> end(Kind.INCOMPATIBLE, "the peer reports that " + abort.reason());
      default -> end(Kind.PEER_LOST, "the peer gave up: " + abort.reason());
    }
  }

  private void handOver() {
    if (wanted && listener != null && ending == null && !early.isEmpty()) {
      wanted = false;
      listener.onMessage(early.removeFirst());
    }
  }
}
