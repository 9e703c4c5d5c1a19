package io.tensorferry.cluster;

import static io.tensorferry.cluster.Member.PATIENCE;
import static io.tensorferry.cluster.Member.assertFails;
import static io.tensorferry.cluster.Member.await;
import static io.tensorferry.cluster.Member.pattern;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.Address;
import akka.actor.testkit.typed.javadsl.FishingOutcomes;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRef;
import akka.cluster.typed.Cluster;
import akka.cluster.typed.Leave;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cluster.TensorClusterException.Kind;
import io.tensorferry.tensors.TensorMessage;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class MemberChannelsTest extends OnCluster {
  private record End(Member member, TestProbe<Channel.Event> events, MemberChannels channels) {
    static End on(Member member, String name) {
      TestProbe<Channel.Event> events = member.probe();
      return new End(member, events, member.cluster().channels(name, events.ref()));
    }

    ActorRef<Channel.Command> to(End other) throws Exception {
      return await(channels.to(other.member.address));
    }

    /** Returns the channel on which it arrived. */
    ActorRef<Channel.Command> sendTo(End other) throws Exception {
      to(other).tell(Channel.send(member.message(1, 100_000)));
      Channel.Received received = next(other.events, Channel.Received.class);
      try (TensorMessage message = received.message()) {
        assertThat(message.tensor("w").bytes()).isEqualTo(pattern(1, 100_000));
      }
      return received.channel();
    }
  }

  @Test
  void aRolesEndpointsAreItsMembersHosts() {
    assertThat(a.cluster().endpoints("test", 7421)).contains(Endpoint.parse("127.0.0.1:7421"));
    assertThat(a.cluster().endpoints("other", 7421)).isEmpty();
  }

  @Test
  void eitherEndOpensTheChannelThatBothThenShare() throws Exception {
    for (List<Member> ends : List.of(List.of(a, b), List.of(c, b))) {
      End first = End.on(ends.get(0), "shared");
      End second = End.on(ends.get(1), "shared");
      assertThat(first.sendTo(second)).isEqualTo(second.to(first));
      assertThat(second.sendTo(first)).isEqualTo(first.to(second));
    }
  }

  @Test
  void twoMembersThatDialAtOnceGetOneChannel() throws Exception {
    for (int round = 0; round < 10; round++) {
      End left = End.on(a, "race" + round);
      End right = End.on(c, "race" + round);
      var fromLeft = left.channels.to(c.address);
      var fromRight = right.channels.to(a.address);
      assertThat(left.sendTo(right)).isEqualTo(await(fromRight));
      assertThat(right.sendTo(left)).isEqualTo(await(fromLeft));
      left.events.stop();
      assertThat(next(right.events, Channel.Closed.class).channel()).isEqualTo(await(fromRight));
    }
  }

  @Test
  void theStagesForOneMemberCompleteInTheOrderOfTheCalls() throws Exception {
    End left = End.on(a, "ordered");
    List<Integer> calls = IntStream.range(0, 2000).boxed().toList();
    List<Integer> order = Collections.synchronizedList(new ArrayList<>());
    var stages =
        calls.stream().map(i -> left.channels.to(b.address).thenRun(() -> order.add(i))).toList();
    End.on(b, "ordered");
    for (var stage : stages) {
      await(stage);
    }
    assertThat(order).isEqualTo(calls);
  }

  @Test
  void aMemberHasAChannelToItself() throws Exception {
    End end = End.on(b, "self");
    assertThat(end.sendTo(end)).isNotEqualTo(end.to(end));
  }

  @Test
  void aClosedChannelOpensAgainOnItsNextUse() throws Exception {
    End left = End.on(a, "again");
    End right = End.on(b, "again");
    ActorRef<Channel.Command> first = right.to(left);
    left.to(right).tell(Channel.close());
    next(right.events, Channel.Closed.class);
    right.sendTo(left);
    assertThat(right.to(left)).isNotEqualTo(first);
  }

  @Test
  void aFirstUseWaitsForTheOtherMembersHandler() throws Exception {
    End early = End.on(a, "late");
    var channel = early.channels.to(b.address);
    End late = End.on(b, "late");
    assertThat(late.sendTo(early)).isEqualTo(await(channel));
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void channelsCloseWhenTheirMemberIsDownedOrLeaves(boolean downed) throws Exception {
    // Without its own shutdown, only the cluster's events can close the channel.
    try (Guest guest = guest("akka.coordinated-shutdown.phases.service-stop.enabled = off")) {
      End staying = End.on(b, "parting");
      End going = End.on(guest.member(), "parting");
      ActorRef<Channel.Command> channel = staying.to(going);
      if (downed) {
        b.down(guest.member());
      } else {
        Cluster.get(b.system).manager().tell(Leave.create(guest.member().address));
      }
      assertThat(next(staying.events, Channel.Closed.class).channel()).isEqualTo(channel);
      assertFails(
          staying.channels.to(guest.member().address), Kind.UNKNOWN_MEMBER, "left the cluster");
    }
  }

  @Test
  void anIdleChannelClosesInGoodOrderAndOpensAgain() throws Exception {
    try (Guest guest = guest("tensorferry.cluster.idle-timeout = 300ms")) {
      End patient = End.on(a, "idle");
      End impatient = End.on(guest.member(), "idle");
      ActorRef<Channel.Command> first = patient.to(impatient);
      assertThat(next(patient.events, Channel.Closed.class).succeeded()).isTrue();
      assertThat(patient.to(impatient)).isNotEqualTo(first);
    }
  }

  @Test
  void whatStandsInTheWayIsNamedWithItsFix() throws Exception {
    try (Guest guest = guest("tensorferry.cluster.connect-timeout = 2s")) {
      guest.member().awaitUp(a);
      End end = End.on(guest.member(), "lonely");
      assertFails(
          end.channels.to(new Address("akka", "test", "127.0.0.1", 1)),
          Kind.UNKNOWN_MEMBER,
          "take the address from TensorCluster.members");
      assertFails(end.channels.to(a.address), Kind.UNREACHABLE, "TensorCluster.");
    }
  }

  @Test
  void aHandshakeThatFailsIsReportedToWhicheverEndAsked() throws Exception {
    var settings = Tensorferry.get(a.system).settings();
    MemberChannels tcp =
        a.cluster().channels("apart", a.<Channel.Event>probe().ref(), settings.withProvider("tcp"));
    MemberChannels shm =
        b.cluster().channels("apart", b.<Channel.Event>probe().ref(), settings.withProvider("shm"));
    assertFails(tcp.to(b.address), Kind.UNREACHABLE, "provider");
    assertFails(shm.to(a.address), Kind.UNREACHABLE, "provider");
  }

  @Test
  void theListenerRefusesWhoeverWasNotInvited() throws Exception {
    TestProbe<Channel.Event> events = a.probe();
    Tensorferry.get(a.system).connect(await(b.cluster().listening()), events.ref());
    CloseReason reason = next(events, Channel.Closed.class).reason();
    assertThat(reason.kind()).isEqualTo(CloseReason.Kind.REJECTED);
    assertThat(reason.message()).contains("use TensorCluster.channels");
  }

  private static <T> T next(TestProbe<Channel.Event> events, Class<T> type) {
    List<Channel.Event> seen =
        events.fishForMessage(
            PATIENCE,
            event ->
                type.isInstance(event)
                    ? FishingOutcomes.complete()
                    : FishingOutcomes.continueAndIgnore());
    return type.cast(seen.get(0));
  }
}
