package io.tensorferry.cluster;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.cluster.internal.members.LocalMember;
import java.util.concurrent.CompletionStage;

/** This member's channels of one name: at most one with each member. Safe on any thread. */
public final class MemberChannels {
  private final LocalMember local;
  private final String name;

  MemberChannels(LocalMember local, String name) {
    this.local = local;
    this.name = name;
  }

  /**
   * The established channel with a member, which may be this one. It opens on first use, and every
   * caller at both ends shares it. It closes when it is idle, or the member leaves or is downed, so
   * ask again for each piece of work instead of storing it. The stage fails with a {@link
   * TensorClusterException}.
   */
  public CompletionStage<ActorRef<Channel.Command>> to(Address member) {
    return local.publish(local.open(name, member));
  }

  @Override
  public String toString() {
    return "MemberChannels(" + name + ")";
  }
}
