package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.Loop;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.verbs.internal.Bootstrap;
import java.util.concurrent.RejectedExecutionException;

/**
 * An incoming connection, until it is a channel. One that sends garbage or nothing ends here, and
 * no user's actor hears of it. On its loop, unless a method says otherwise.
 */
final class PendingConnection implements PeerLink.Listener {
  private final Acceptor acceptor;
  private final Loop loop;
  private final PeerLink link;
  private Loop.Timer timer = Loop.Timer.NONE;
  private volatile boolean handedOver;

  PendingConnection(Acceptor acceptor, Loop loop, Endpoint peer) {
    this.acceptor = acceptor;
    this.loop = loop;
    link = new PeerLink(peer, false);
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
    link.attach(connection);
  }

  /** Any thread. */
  ActorRef<Channel.Command> accept(ActorRef<Channel.Event> handler, ChannelSettings settings) {
    // Now, since the listener may close before the channel starts.
    handedOver = true;
    return acceptor.engine.spawnChannel(loop, settings, link, handler, context -> leave());
  }

  /** Any thread. */
  void reject(String reason) {
    try {
      loop.execute(() -> refuse(reason));
    } catch (RejectedExecutionException e) {
      // The actor system has terminated, which closed the connection.
    }
  }

  @Override
  public void onMessage(BootstrapMessage message) {
    if (message instanceof BootstrapMessage.Hello hello) {
      link.putBack(hello);
      Peer peer = new Peer(link.peer, hello.terms().name(), hello.terms().metadata());
      acceptor.offer(new ConnectionRequest(peer, this, acceptor.settings));
    } else {
      link.end(Kind.PROTOCOL_ERROR, "the peer did not start with a hello");
    }
  }

  @Override
  public void onEnd(Kind kind, String cause) {
    leave();
    if (kind == Kind.REJECTED) {
      link.abort(BootstrapMessage.Abort.REJECTED, cause);
    }
    link.close();
  }

  private void refuse(String reason) {
    if (!handedOver) {
      link.end(Kind.REJECTED, reason);
    }
  }

  private void leave() {
    timer.cancel();
    acceptor.forget(this);
  }
}
