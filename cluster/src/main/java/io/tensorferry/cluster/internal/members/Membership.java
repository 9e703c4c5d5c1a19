package io.tensorferry.cluster.internal.members;

import akka.actor.Address;
import akka.cluster.ClusterEvent;
import akka.cluster.MemberStatus;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.Set;

/** Who is in the cluster, from its events. Not thread-safe. */
public final class Membership {
  private static final int MAX_DEPARTED = 4096;

  private final Set<Address> members = new HashSet<>();

  /** Tells a member that has gone from one whose gossip is still to come. The oldest is first. */
  private final Set<Address> departed = new LinkedHashSet<>();

  Membership(Address self) {
    members.add(self);
  }

  /**
   * Whether the member is on its way out: one that is only leaving may still hand its work over.
   */
  public static boolean isDeparture(ClusterEvent.MemberEvent event) {
    MemberStatus status = event.member().status();
    return status.equals(MemberStatus.exiting())
        || status.equals(MemberStatus.down())
        || status.equals(MemberStatus.removed());
  }

  void onEvent(ClusterEvent.MemberEvent event) {
    Address member = event.member().address();
    if (isDeparture(event)) {
      members.remove(member);
      if (departed.add(member) && departed.size() > MAX_DEPARTED) {
        departed.remove(departed.iterator().next());
      }
    } else {
      members.add(member);
      departed.remove(member);
    }
  }

  boolean has(Address member) {
    return members.contains(member);
  }

  boolean hasLost(Address member) {
    return departed.contains(member);
  }
}
