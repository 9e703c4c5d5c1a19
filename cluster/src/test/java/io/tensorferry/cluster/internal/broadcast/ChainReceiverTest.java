package io.tensorferry.cluster.internal.broadcast;

import static io.tensorferry.cluster.Member.PATIENCE;
import static io.tensorferry.cluster.Member.await;
import static io.tensorferry.cluster.Member.pattern;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.Address;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.cluster.Broadcast;
import io.tensorferry.cluster.Member;
import io.tensorferry.cluster.OnCluster;
import io.tensorferry.cluster.internal.members.ClusterSettings;
import io.tensorferry.cluster.internal.members.LocalMember;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** The test plays a member's neighbours in a chain, step by step. */
class ChainReceiverTest extends OnCluster {
  private static final int BYTES = 1 << 20;
  private static final String TOPIC = "relayed";

  @Test
  void aMemberThatLosesTheNextToAnotherHasItsUpstreamTakeOver() throws Exception {
    var inbox = subscribe(b);
    try (Guest guest = guest("");
        Neighbour both = new Neighbour(guest.member(), b.address, guest.member().address)) {
      both.open();
      both.expect(Step.READY);
      both.expect(Step.OPEN);
      both.send(Step.SUPERSEDED.message(both.header.id(), 1, Map.of()).build());
      both.sendFirst(BYTES);
      assertThat(both.expect(Step.OUTCOMES))
          .containsEntry(Step.OUTCOME_OF + b.address, Step.DELIVERED);
      both.expect(Step.REFUSED);
      assertWhole(inbox);
      b.awaitEmptyPool();
    }
  }

  @Test
  void onlyTheExactCodeInAPiecesDeclineMeansThatAnotherTookOver() throws Exception {
    assertThat(afterTheNextDeclines("SUPERSEDED")).containsEntry("step", "REFUSED");
    assertThat(afterTheNextDeclines("no room for topic SUPERSEDED"))
        .containsEntry("step", "OUTCOMES")
        .containsValue("no room for topic SUPERSEDED");
  }

  /** What a member that has the message then tells its upstream. */
  private Map<String, String> afterTheNextDeclines(String reason) throws Exception {
    var inbox = subscribe(b);
    try (Guest guest = guest("");
        Neighbour both = new Neighbour(guest.member(), b.address, guest.member().address)) {
      both.open();
      both.expect(Step.READY);
      both.expect(Step.OPEN);
      both.sendFirst(BYTES);
      both.expect(Step.OUTCOMES);
      assertWhole(inbox);
      both.send(Step.READY.message(both.header.id(), 1, Map.of("offset", "0")).build());
      for (int i = 0; i < ChainSender.PIECES_IN_FLIGHT; i++) {
        both.next(Channel.Offer.class).decline(reason);
      }
      return both.nextStep();
    }
  }

  @Test
  void aMemberThatIsCutOffLetsGoAndCanStartAgain() throws Exception {
    try (Guest receiver = guest("tensorferry.cluster.broadcast.budget-timeout = 1ms");
        Guest guest = guest("");
        Neighbour upstream = new Neighbour(guest.member(), receiver.member().address)) {
      var inbox = subscribe(receiver.member());
      upstream.open();
      upstream.expect(Step.READY);
      upstream.sendFirst(BYTES / 2);
      upstream.channel.tell(Channel.close());
      upstream.next(Channel.Closed.class);
      receiver.member().awaitEmptyPool();

      upstream.open();
      assertThat(upstream.expect(Step.READY)).containsEntry("offset", "0");
      upstream.sendFirst(BYTES);
      assertWhole(inbox);
    }
  }

  @Test
  void piecesCrossAHostForTheNextOneBeforeTheMessageIsWhole() throws Exception {
    var inboxes = List.of(subscribe(b), subscribe(c));
    try (Guest guest = guest("akka.remote.artery.canonical.hostname = localhost");
        Neighbour both =
            new Neighbour(guest.member(), b.address, c.address, guest.member().address)) {
      both.open();
      both.expect(Step.READY);
      Channel.Received open = both.next(Channel.Received.class);
      open.message().close();
      TensorMessage ready = Step.READY.message(both.header.id(), 1, Map.of("offset", "0")).build();
      open.channel().tell(Channel.send(ready));
      both.sendFirst(BYTES / 2);
      assertThat(both.next(Channel.Offer.class).metadata()).containsEntry("offset", "0");
      inboxes.forEach(inbox -> inbox.expectNoMessage(Duration.ZERO));
    }
  }

  @Test
  @EnabledOnOs(value = OS.LINUX, disabledReason = "only Linux has the shm provider")
  void aMemberThatDeclinesTheWholeGetsPieces() throws Exception {
    var inbox = subscribe(b);
    try (Guest guest = guest("");
        Neighbour both = new Neighbour(guest.member(), b.address, guest.member().address)) {
      both.open();
      both.expect(Step.READY);
      both.expect(Step.OPEN);
      Map<String, String> ready = Map.of("offset", "4096", Step.TAKES_WHOLE, "");
      both.send(Step.READY.message(both.header.id(), 1, ready).build());
      both.sendFirst(BYTES / 2);
      both.sendFrom(BYTES / 2, BYTES / 2);
      Channel.Offer first = both.next(Channel.Offer.class);
      assertThat(first.metadata()).containsEntry("step", "WHOLE");
      first.decline("no room");
      assertThat(both.next(Channel.Offer.class).metadata())
          .containsEntry("step", "PIECE")
          .containsEntry("offset", "4096");
      assertWhole(inbox);
    }
  }

  @Test
  void aWholeWithOtherTensorsIsNotDelivered() throws Exception {
    var inbox = subscribe(b);
    try (Guest guest = guest("");
        Neighbour upstream = new Neighbour(guest.member(), b.address)) {
      upstream.open();
      upstream.expect(Step.READY);
      upstream.send(
          Step.WHOLE
              .message(upstream.header.id(), 1, Map.of())
              .add("w", guest.member().pool().allocate(DType.U8, BYTES / 2))
              .build());
      upstream.sendFirst(BYTES);
      assertWhole(inbox);
    }
  }

  private static TestProbe<Broadcast.Received> subscribe(Member member) {
    TestProbe<Broadcast.Received> inbox = member.probe();
    member.cluster().subscribe(TOPIC, inbox.ref());
    return inbox;
  }

  private static void assertWhole(TestProbe<Broadcast.Received> inbox) {
    try (Broadcast.Received received = inbox.receiveMessage()) {
      assertThat(received.message().tensor("w").bytes().equals(pattern(1, BYTES))).isTrue();
    }
  }

  /** A member that has the broadcasts' channels, but not their actor. */
  private static final class Neighbour implements AutoCloseable {
    final LocalMember local;
    final TestProbe<Channel.Event> events;
    final MessageBytes memory;
    final BroadcastHeader header;
    ActorRef<Channel.Command> channel;

    Neighbour(Member member, Address... route) {
      local = new LocalMember(member.system, (kind, message) -> new IOException(message));
      events = member.probe();
      local.serve(
          Broadcasts.CHANNEL, events.ref(), ClusterSettings.forBroadcasts(local.ferry.settings()));
      try (TensorMessage message = member.message(1, BYTES)) {
        memory = MessageBytes.of(message);
      }
      long deadlineNs = System.nanoTime() + Duration.ofHours(1).toNanos();
      header =
          new BroadcastHeader(
              LocalMember.randomId(),
              TOPIC,
              local.self,
              memory.descriptor(),
              List.of(route),
              deadlineNs);
    }

    void open() throws Exception {
      channel = await(local.open(Broadcasts.CHANNEL, header.route().get(0)));
      send(header.openFor(0, local.ferry.pool()));
    }

    void sendFirst(int bytes) {
      sendFrom(0, bytes);
    }

    void sendFrom(int offset, int bytes) {
      Map<String, String> fields = Map.of("offset", Integer.toString(offset));
      send(memory.cut(offset, bytes, Step.PIECE.metadata(header.id(), header.rank(), fields)));
    }

    void send(TensorMessage message) {
      channel.tell(Channel.send(message));
    }

    Map<String, String> expect(Step step) {
      Map<String, String> fields = nextStep();
      assertThat(fields).containsEntry("step", step.name());
      return fields;
    }

    Map<String, String> nextStep() {
      try (TensorMessage message = next(Channel.Received.class).message()) {
        return message.metadata();
      }
    }

    <T> T next(Class<T> type) {
      Channel.Event event = events.receiveMessage(PATIENCE);
      if (event instanceof Channel.Offer offer
          && !Set.of("PIECE", "WHOLE").contains(offer.metadata().get("step"))) {
        offer.acceptIntoPool();
        return next(type);
      }
      return type.isInstance(event) ? type.cast(event) : next(type);
    }

    @Override
    public void close() {
      memory.release();
    }
  }
}
