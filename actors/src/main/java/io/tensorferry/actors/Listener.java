package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import java.util.concurrent.CompletionStage;

/**
 * A bound port that accepts channels. It closes by itself when the actor that it reports to stops.
 * Safe on any thread.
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

  /** Completes once the port is free again. */
  public CompletionStage<Void> whenClosed() {
    return closed;
  }

  /** Stops accepting, without waiting. Channels that are open go on. */
  @Override
  public void close() {
    actor.tell(ListenerActor.Stop.INSTANCE);
  }

  @Override
  public String toString() {
    return "Listener(" + endpoint + ")";
  }
}
