package io.tensorferry.services.internal.client;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import java.util.LinkedHashSet;
import java.util.Set;

/** One channel to a replica. Under its router's lock. */
final class Connection {
  final Replica replica;
  final ActorRef<Channel.Command> channel;
  final Set<Attempt> attempts = new LinkedHashSet<>();

  boolean established;

  /** Whether it has ever answered a call well. */
  boolean proven;

  /** Whether it has answered nothing for longer than a call on it could explain. */
  boolean silent;

  /** Whether the budget of retries has paid for going round this silence. */
  boolean bypassed;

  /** Since its last answer, of calls that had ample time. */
  long timeouts;

  long lastAnswerNs = System.nanoTime();

  Connection(Replica replica, ActorRef<Channel.Command> channel) {
    this.replica = replica;
    this.channel = channel;
  }

  /** If so it takes no more calls, and is closed once those that it has are over. */
  boolean isRetired() {
    return replica.connection != this;
  }
}
