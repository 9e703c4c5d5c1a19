package io.tensorferry.cluster;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.cluster.internal.members.LocalMember;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;

/** This member's channels of one name: at most one with each member. Safe on any thread. */
public final class MemberChannels {
  private final LocalMember local;
  private final String name;

  /** For each member with an open call, when the latest one's callbacks will have run. */
  private final Map<Address, CompletableFuture<Void>> latest = new ConcurrentHashMap<>();

  MemberChannels(LocalMember local, String name) {
    this.local = local;
    this.name = name;
  }

  /**
   * The established channel with a member, which may be this one. It opens on first use, and every
   * caller at both ends shares it. It closes when it is idle, or the member leaves or is downed, so
   * ask again for each piece of work instead of storing it. The stage fails with a {@link
   * TensorClusterException}. The stages for one member complete in the order of the calls, each
   * after the callbacks of the one before.
   */
  public CompletionStage<ActorRef<Channel.Command>> to(Address member) {
    Address key = local.resolve(member);
    CompletableFuture<ActorRef<Channel.Command>> channel = local.open(name, key);
    CompletableFuture<Void> done = new CompletableFuture<>();
    CompletableFuture<Void> earlier = latest.put(key, done);
    return local.publish(
        earlier == null ? channel : earlier.thenCompose(over -> channel),
        () -> {
          latest.remove(key, done);
          done.complete(null);
        });
  }

  @Override
  public String toString() {
    return "MemberChannels(" + name + ")";
  }
}
