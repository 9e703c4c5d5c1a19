package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.PATIENCE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static io.tensorferry.tests.channel.Rig.await;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.entry;

import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import akka.stream.javadsl.Source;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.CopyReason;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.TensorferryMetrics;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.actors.testkit.LeakCheck;
import io.tensorferry.protocol.DType;
import io.tensorferry.streams.TensorStreams;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.pool.Allocator;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** A program that gives its tensors away has them handed over, whichever API it uses. */
@EnabledOnOs(OS.LINUX)
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class ShmHandOverTest {
  /** Enough for a handle that is closed a moment too late to show. */
  private static final int ROUNDS = 100;

  @AutoClose private final Rig rig = newRig();

  Rig newRig() {
    return new Rig("shm", "");
  }

  @AfterEach
  void nothingLeaks() {
    rig.finishTest();
  }

  @Test
  void theReceiverGetsTheSendersOwnPagesAndTheMetersSaySo() {
    MeterRegistry meters = new SimpleMeterRegistry();
    new TensorferryMetrics(rig.system).bindTo(meters);
    List<Double> before = counts(meters);
    Link link = rig.open();
    TensorMessage given = rig.message(1, 3 << 20);
    String place = PoolMappings.placeOf(given.tensor("t0"));
    link.client().tell(Channel.send(given));
    assertThat(PoolMappings.placeOf(link.server().hold(1, 3 << 20).message().tensor("t0")))
        .isEqualTo(place);
    try (TensorMessage lent = rig.message(2, LARGE)) {
      link.client().tell(Channel.lend(lent, link.client().ref(), 2).confirmDelivery());
      link.client().expectAnswer(2, DELIVERED);
    }
    link.client().send(3, SMALL);
    link.client().expectAnswer(3, DELIVERED);

    ChannelInfo info = link.client().inspect();
    assertThat(info.handOverProblem()).isEmpty();
    assertThat(info.bytesHandedOver()).isEqualTo(3 << 20);
    assertThat(info.bytesCopied())
        .containsOnly(entry(CopyReason.LENT, (long) LARGE), entry(CopyReason.SMALL, (long) SMALL));
    assertThat(info.pairs().get(0).bytesSent()).isEqualTo((3 << 20) + LARGE);
    assertThat(link.server().inspect().pairs().get(0).bytesReceived()).isEqualTo((3 << 20) + LARGE);
    List<Double> expected =
        List.of(before.get(0) + (3 << 20), before.get(1) + LARGE, before.get(2) + SMALL);
    assertThat(counts(meters)).isEqualTo(expected);
    link.client().tell(Channel.close());
    link.client().expectClosed(Kind.CLOSED);
    assertThat(counts(meters)).isEqualTo(expected);
  }

  @Test
  void aTensorWithTwoNames() {
    End server = rig.end();
    End client = rig.end();
    rig.ferry.keepConnected(rig.listen(server.ref(), ""), client.ref(), rig.settings(""));
    Tensor weight = rig.ferry.allocate(DType.U8, LARGE);
    String place = PoolMappings.placeOf(weight);
    client.tell(Channel.send(TensorMessage.of(Map.of("a", weight, "b", weight.share()))));
    try (TensorMessage arrived = server.take(Channel.Received.class).message()) {
      assertThat(arrived.tensors().values())
          .map(PoolMappings::placeOf)
          .containsExactly(place, place);
    }
  }

  @Test
  void asyncSendsRequestsAndReplies() {
    try (ChannelPair<AsyncChannel> pair = ChannelPair.openAsync(rig.system)) {
      for (int i = 0; i < ROUNDS; i++) {
        await(pair.client().send(rig.message(i, LARGE)).result());
        consume(await(pair.server().receive()).orElseThrow(), i);

        CompletableFuture<TensorMessage> reply = pair.client().ask(rig.message(i, LARGE), PATIENCE);
        TensorMessage request = await(pair.server().receive()).orElseThrow();
        await(pair.server().send(Requests.reply(request, request)).result());
        consume(await(reply), i);
      }
      expectNoCopy(await(pair.client().inspect()), 2 * ROUNDS);
      expectNoCopy(await(pair.server().inspect()), ROUNDS);
    }
  }

  @Test
  void blockingSendsAndRequests() throws Exception {
    Endpoint echo = rig.listen(rig.spawn(replier(), Props.empty()), "");
    try (BlockingTensorferry ferry = BlockingTensorferry.create();
        BlockingChannel channel = ferry.connect(echo)) {
      for (int i = 0; i < ROUNDS; i++) {
        TensorMessage request = TensorMessage.of("t", ferry.pool().allocate(DType.U8, LARGE));
        consume(channel.ask(Patterns.fill(request, i), PATIENCE), i);
        channel.send(TensorMessage.of("t", ferry.pool().allocate(DType.U8, LARGE)));
      }
      expectNoCopy(await(channel.async().inspect()), 2 * ROUNDS);
    }
  }

  @Test
  void streams() {
    End server = rig.end();
    Endpoint endpoint = rig.listen(server.ref(), "");
    MeterRegistry meters = new SimpleMeterRegistry();
    new TensorferryMetrics(rig.system).bindTo(meters);
    double before = counts(meters).get(0);
    var sent =
        Source.range(1, ROUNDS)
            .map(seed -> rig.message(seed, LARGE))
            .runWith(TensorStreams.connect(rig.system, endpoint).sink(), rig.system);
    for (int seed = 1; seed <= ROUNDS; seed++) {
      server.receive(seed, LARGE);
    }
    await(sent);
    assertThat(counts(meters).get(0) - before).isEqualTo((double) ROUNDS * LARGE);
  }

  @Test
  void aChannelThatIsKeptConnected() {
    End server = rig.end();
    End client = rig.end();
    rig.ferry.keepConnected(rig.listen(server.ref(), ""), client.ref(), rig.settings(""));
    for (int seed = 0; seed < ROUNDS; seed++) {
      // The first is sent before there is a connection.
      client.send(seed, LARGE);
      server.receive(seed, LARGE);
      client.expectAnswer(seed, DELIVERED);
    }
    expectNoCopy(client.inspect(), ROUNDS);
  }

  @Test
  void aChannelThatCannotShareSaysWhy() {
    End server = rig.end();
    End overTcp = rig.dial(rig.listen(server.ref(), "providers = [tcp]"), "providers = [tcp]");
    expectCopy(overTcp, server, "only the shm provider");

    try (Rig closed = new Rig("shm", Rig.chunksOver("shm", 1))) {
      End unshared = closed.end();
      End sharing = rig.dial(closed.listen(unshared.ref(), ""), "");
      expectCopy(sharing, unshared, "at the peer, tensorferry.shm.share-pool is off");
      expectCopy(unshared, sharing, "tensorferry.shm.share-pool is off");
    }
  }

  @Test
  void aLeakCheckNamesAReceivedBlockButNotOneThatWasGivenAway() {
    try (Rig other = new Rig("shm", "")) {
      End server = rig.end();
      End client = other.dial(rig.listen(server.ref(), ""), "");
      client.first(Established.class);
      LeakCheck giver = LeakCheck.start(other.ferry.pool(), PATIENCE);
      LeakCheck taker = LeakCheck.start(rig.ferry.pool(), Duration.ZERO);
      client.send(0, LARGE);
      client.expectAnswer(0, DELIVERED);
      server.hold(0, LARGE);

      expectNoCopy(client.inspect(), 1);
      giver.close();
      assertThatThrownBy(taker::close)
          .hasMessageStartingWith("1 leaked")
          .hasMessageContaining("received message (\"t0\": U8[" + LARGE + "])");
    }
  }

  @Test
  void aDroppedMessageIsReportedAndGoesBackToItsSender() {
    Allocator pool = TensorAccess.get().allocator(rig.ferry.pool());
    try (ChannelPair<AsyncChannel> pair = ChannelPair.openAsync(rig.system)) {
      TensorMessage given = rig.message(0, 5 << 20);
      long address = given.tensor("t0").address();
      await(pair.client().send(given).result());
      assertThat(await(pair.server().receive())).isPresent();
      Rig.awaitTrue(
          () -> "no leak was reported",
          () -> {
            System.gc();
            pool.reclaim();
            return rig.log.text().contains(Rig.LEAK_REPORT);
          });
      assertThat(rig.log.text()).contains("1 received messages", "U8[" + (5 << 20) + "]");
      rig.log.clear();
      assertThat(await(pair.server().inspect()).heldBytes()).isZero();

      // The return is ahead of this message.
      await(pair.server().send(rig.message(1, SMALL)).result());
      consume(await(pair.client().receive()).orElseThrow(), 1);
      try (TensorMessage next = rig.buffers(5 << 20)) {
        assertThat(next.tensor("t0").address()).isEqualTo(address);
      }
    }
  }

  @Test
  void smallTensorsThatAreKeptDoNotFillTheReceiversCapWithTheirSlabs() {
    Allocator pool = TensorAccess.get().allocator(rig.ferry.pool());
    try (Rig capped = new Rig("shm", "tensorferry.max-native-memory = 16MiB")) {
      End keeper = capped.end();
      End client = rig.dial(capped.listen(keeper.ref(), ""), "");
      for (int seed = 0; seed < 32; seed++) {
        client.send(seed, 64 << 10);
        client.expectAnswer(seed, DELIVERED);
        keeper.hold(seed, 64 << 10).message().keep();
        // As when the sender is idle between messages: each comes in a new slab.
        pool.trimIdle();
        pool.trimIdle();
      }
      capped.buffers(6 << 20).close();
      assertThat(client.inspect().bytesHandedOver()).isPositive();
      assertThat(client.inspect().bytesCopied()).containsOnlyKeys(CopyReason.LIMIT);
    }
  }

  private static Behavior<Channel.Event> replier() {
    return Behaviors.receiveMessage(
        event -> {
          if (event instanceof Received received) {
            try (TensorMessage message = received.message()) {
              if (Requests.isRequest(message)) {
                received.channel().tell(Channel.send(Requests.reply(message, message)));
              }
            }
          }
          return Behaviors.same();
        });
  }

  private static void consume(TensorMessage message, int seed) {
    try (message) {
      Patterns.check(message, seed);
    }
  }

  private static void expectNoCopy(ChannelInfo info, int messages) {
    assertThat(info.bytesCopied()).isEmpty();
    assertThat(info.bytesHandedOver()).isEqualTo((long) messages * LARGE);
  }

  private static void expectCopy(End from, End to, String problem) {
    from.send(0, LARGE);
    to.receive(0, LARGE);
    from.expectAnswer(0, DELIVERED);
    ChannelInfo info = from.inspect();
    assertThat(info.bytesCopied()).containsOnly(entry(CopyReason.NOT_SHARED, (long) LARGE));
    assertThat(info.handOverProblem().orElseThrow()).startsWith(problem);
  }

  /** The bytes that were handed over, copied as lent, and copied as small. */
  private static List<Double> counts(MeterRegistry meters) {
    return List.of(
        meters.get("tensorferry.handed.over").functionCounter().count(),
        meters.get("tensorferry.copied").tag("reason", "lent").functionCounter().count(),
        meters.get("tensorferry.copied").tag("reason", "small").functionCounter().count());
  }
}
