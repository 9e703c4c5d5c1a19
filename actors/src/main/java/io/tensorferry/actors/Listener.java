package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.akka.ListenerActor;
import java.util.concurrent.CompletionStage;

/**
 * A bound port that accepts channels. Whoever asked for it may close it, and it closes by itself
 * when the actor that it reports to stops. It does not own the channels: their handlers do. Safe on
 * any thread.
 */
public final class Listener implements AutoCloseable {
  private final Endpoint endpoint;
  private final ActorRef<ListenerActor.Stop> actor;
  private final CompletionStage<Void> closed;

  Listener(Endpoint endpoint, ActorRef<ListenerActor.Stop> actor, CompletionStage<Void> closed) {
    this.endpoint = endpoint;
    this.actor = actor;
    this.closed = closed;
  }

  /** The bound address, with the real port if 0 was asked for. */
  public Endpoint endpoint() {
    return endpoint;
  }

  /** Completes once the port is free again, and not on an event loop. */
  public CompletionStage<Void> whenClosed() {
    return closed;
  }

  /**
   * Stops accepting, without waiting. Channels that are open go on, and a {@link ConnectionRequest}
   * that has been reported can still be answered.
   */
  @Override
  public void close() {
    actor.tell(ListenerActor.Stop.CLOSED);
  }

  @Override
  public String toString() {
    return "Listener(" + endpoint + ")";
  }
}
