package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.internal.bootstrap.PendingConnection;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * A peer wants a channel. Accept or reject it once, now or later and from any thread; nothing is
 * delivered before that. After the {@code handshake-timeout} setting it is rejected. The listener
 * owns the connection until it is accepted; from then on the channel lives no longer than its
 * handler.
 */
public final class ConnectionRequest
    implements NoSerializationVerificationNeeded, DeadLetterSuppression {
  private final ChannelSpawner spawner;
  private final Peer peer;
  private final PendingConnection connection;
  private final ChannelSettings defaults;
  private final AtomicBoolean answered = new AtomicBoolean();

  ConnectionRequest(
      ChannelSpawner spawner, PendingConnection connection, ChannelSettings defaults) {
    this.spawner = spawner;
    peer = new Peer(connection.peer());
    this.connection = connection;
    this.defaults = defaults;
  }

  /** Who is asking, and its hello metadata. */
  public Peer peer() {
    return peer;
  }

  /**
   * Opens the channel with the listener's settings. See {@link #accept(ActorRef, ChannelSettings)}.
   */
  public ActorRef<Channel.Command> accept(ActorRef<Channel.Event> handler) {
    return accept(handler, defaults);
  }

  /**
   * Opens the channel, which reports to {@code handler}. If the peer has left by now, the handler
   * gets a {@link Channel.Closed} that says so. If the settings demand a secret, an authority or a
   * name that the peer has not proved to the listener, both ends close as {@code UNAUTHENTICATED}.
   *
   * @throws IllegalStateException if the request is answered already
   */
  public ActorRef<Channel.Command> accept(
      ActorRef<Channel.Event> handler, ChannelSettings settings) {
    requireNonNull(handler, "handler");
    requireNonNull(settings, "settings");
    claim();
    return spawner.accept(connection, handler, settings);
  }

  /**
   * Refuses the peer, whose channel ends as {@link CloseReason.Kind#REJECTED} with this reason.
   *
   * @throws IllegalStateException if the request is answered already
   */
  public void reject(String reason) {
    requireNonNull(reason, "reason");
    claim();
    connection.reject(reason);
  }

  @Override
  public String toString() {
    return "ConnectionRequest(" + peer + ")";
  }

  ActorSystem<?> system() {
    return spawner.system;
  }

  void rejectIfOpen(String reason) {
    if (answered.compareAndSet(false, true)) {
      connection.reject(reason);
    }
  }

  private void claim() {
    if (!answered.compareAndSet(false, true)) {
      throw new IllegalStateException(this + " is answered already");
    }
  }
}
