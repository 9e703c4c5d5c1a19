package io.tensorferry.actors.internal.bootstrap;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.security.Credentials;
import io.tensorferry.actors.internal.security.LocalUsers;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.verbs.internal.Bootstrap;
import java.net.InetSocketAddress;
import java.util.Optional;
import java.util.concurrent.RejectedExecutionException;
import org.jspecify.annotations.Nullable;

/**
 * An incoming connection, until it is a channel. One that sends garbage or nothing ends here, and
 * no user's actor hears of it. On its loop, unless a method says otherwise.
 */
public final class PendingConnection implements PeerLink.Listener {
  private final Acceptor acceptor;
  public final Loop loop;
  public final PeerLink link;
  private final InetSocketAddress address;
  private final long acceptedNs = System.nanoTime();
  private Loop.Timer timer = Loop.Timer.NONE;
  private volatile @Nullable PeerDetails offered;
  private volatile boolean handedOver;

  PendingConnection(Acceptor acceptor, Loop loop, InetSocketAddress address) {
    this.acceptor = acceptor;
    this.loop = loop;
    this.address = address;
    link = new PeerLink(Sockets.endpointOf(address), false);
  }

  void start(Bootstrap connection) {
    timer =
        loop.schedule(
            acceptor.settings.handshakeTimeout.toNanos(),
            () ->
                refuse(
                    "it was not accepted within the listener's tensorferry.channel.handshake-timeout"));
    link.limit(acceptor.settings.limits);
    link.listen(this);
    link.next();
    link.attach(
        connection, SecretExchange.of(link, acceptor.credentials, loop, acceptor.handshakes));
  }

  /** Makes it a channel's, which calls {@link #leave} as it starts. Any thread. */
  public void handOver(Credentials credentials) {
    // Now, since the listener may close before the channel starts.
    handedOver = true;
    // Ahead of the channel's start, so that the peer gets no welcome and the handler the cause.
    credentials
        .unmetBy(Optional.ofNullable(peer().certificate()), acceptor.credentials)
        .ifPresent(cause -> loop.execute(() -> link.end(Kind.UNAUTHENTICATED, cause)));
  }

  /** Once it is offered. Any thread. */
  public PeerDetails peer() {
    return requireNonNull(offered);
  }

  /** Whether the listener's owner has been told of it. Any thread. */
  boolean isOffered() {
    return offered != null;
  }

  /** Any thread. */
  public void reject(String reason) {
    try {
      loop.execute(() -> refuse(reason));
    } catch (RejectedExecutionException e) {
      // The actor system has terminated, which closed the connection.
    }
  }

  @Override
  public void onMessage(BootstrapMessage message) {
    if (message instanceof BootstrapMessage.Hello hello) {
      onHello(hello);
    } else if (message instanceof BootstrapMessage.Challenge) {
      link.end(
          Kind.UNAUTHENTICATED,
          "the dialler has a shared secret and the listener has none: give both the same");
    } else {
      link.end(Kind.PROTOCOL_ERROR, "the peer did not start with a hello");
    }
  }

  @Override
  public void onEnd(Kind kind, String cause) {
    leave();
    if (kind == Kind.REJECTED) {
      link.abort(BootstrapMessage.Abort.REJECTED, cause);
    } else if (kind == Kind.UNAUTHENTICATED) {
      acceptor.refusals.report(link.peer, cause);
      link.abort(BootstrapMessage.Abort.UNAUTHENTICATED, cause);
    } else if (kind == Kind.LOCAL_FAILURE) {
      acceptor.refusals.report(link.peer, cause);
      // The cause names our files, which are none of a stranger's business.
      link.abort(BootstrapMessage.Abort.FAILED, "the listener cannot read its secret: see its log");
    }
    link.close();
  }

  private void onHello(BootstrapMessage.Hello hello) {
    PeerDetails peer = link.describe(hello.terms());
    // Here and not in the TLS handshake, whose alerts cannot carry a reason.
    Credentials credentials = acceptor.credentials;
    Optional<String> unmet =
        credentials.unmetBy(Optional.ofNullable(peer.certificate()), credentials);
    if (unmet.isPresent()) {
      link.end(Kind.UNAUTHENTICATED, unmet.get());
      return;
    }
    link.putBack(hello);
    LocalUsers users = acceptor.users;
    if (users == null) {
      offer(peer);
      return;
    }
    // Only now, so that a health probe costs no question and is never logged.
    try {
      acceptor.handshakes.execute(
          () -> {
            Optional<String> refusal = users.refusalOf(address, acceptedNs);
            loop.execute(() -> onUserChecked(peer, refusal));
          });
    } catch (RejectedExecutionException | OutOfMemoryError noThread) {
      refuse("the listener has no thread left to check the dialler's user");
    }
  }

  private void onUserChecked(PeerDetails peer, Optional<String> refusal) {
    if (!link.isOver()) {
      refusal.ifPresentOrElse(cause -> link.end(Kind.UNAUTHENTICATED, cause), () -> offer(peer));
    }
  }

  private void offer(PeerDetails peer) {
    offered = peer;
    acceptor.offer(this);
  }

  private void refuse(String reason) {
    if (!handedOver) {
      link.end(Kind.REJECTED, reason);
    }
  }

  public void leave() {
    timer.cancel();
    acceptor.forget(this);
  }
}
