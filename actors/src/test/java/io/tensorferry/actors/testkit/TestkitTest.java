package io.tensorferry.actors.testkit;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;

class TestkitTest {
  private static final Duration PATIENCE = Duration.ofSeconds(60);
  private static final ActorTestKit KIT = ActorTestKit.create();
  private static final ActorSystem<?> SYSTEM = KIT.system();
  private static final Tensorferry FERRY = Tensorferry.get(SYSTEM);

  private final TestProbe<Channel.Event> client = KIT.createTestProbe();
  private final TestProbe<Channel.Event> server = KIT.createTestProbe();

  @AfterAll
  static void terminate() {
    KIT.shutdownTestKit();
  }

  @Test
  void aPairOfActorsIsEstablishedAndEachHandlerHearsItsOwnEndFromTheStart() {
    try (LeakCheck leaks = LeakCheck.start(SYSTEM);
        var pair = ChannelPair.open(SYSTEM, client.ref(), server.ref())) {
      var first = next(client, Channel.StateChanged.class);
      assertThat(first.state()).isEqualTo(ChannelState.INITIALIZING);
      assertThat(first.channel()).isEqualTo(pair.client());
      assertThat(next(server, Channel.Established.class).channel()).isEqualTo(pair.server());

      pair.server().tell(Channel.send(TensorMessage.of("x", FERRY.pool().copyOf(new int[] {7}))));
      try (TensorMessage message = next(client, Channel.Received.class).message()) {
        assertThat(message.tensor("x").ints().get()).isEqualTo(7);
      }
    }
    next(client, Channel.Closed.class);
    next(server, Channel.Closed.class);
  }

  @Test
  void closingAPairFreesWaitingSendsAndUnreceivedMessages() {
    ChannelSettings tcp = FERRY.settings().withProvider("tcp");
    try (LeakCheck leaks = LeakCheck.start(SYSTEM);
        var pair = ChannelPair.openAsync(SYSTEM, tcp, tcp.withReceiveMode(ReceiveMode.POSTED))) {
      assertThat(pair.server().info().provider()).isEqualTo("tcp");
      pair.client().send(TensorMessage.of("x", FERRY.allocate(DType.U8, 8 << 20)));
      pair.server().send(TensorMessage.of("x", FERRY.allocate(DType.U8, 8)));
    }
  }

  @Test
  void endsThatCannotConnectSayWhy() {
    ChannelSettings tcp = FERRY.settings().withProvider("tcp");
    ChannelSettings shm = FERRY.settings().withProvider("shm");
    assertThatThrownBy(() -> ChannelPair.open(SYSTEM, client.ref(), tcp, server.ref(), shm))
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContaining("provider");
    assertThatThrownBy(() -> ChannelPair.openAsync(SYSTEM, tcp, shm))
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContaining("provider");
  }

  @Test
  void aPairClosesAfterItsSystemHasTerminated() {
    ActorTestKit own = ActorTestKit.create();
    var actors = ChannelPair.open(own.system(), client.ref(), server.ref());
    var stages = ChannelPair.openAsync(own.system());
    own.shutdownTestKit();
    actors.close();
    stages.close();
    assertThat(stages.client().whenClosed().toCompletableFuture()).isDone();
  }

  @Test
  void aLeakedMessageIsNamedWithItsTensorsAndMetadata() {
    try (var pair = ChannelPair.open(SYSTEM, client.ref(), server.ref())) {
      LeakCheck leaks = LeakCheck.start(FERRY.pool(), Duration.ZERO);
      pair.client()
          .tell(
              Channel.send(
                  TensorMessage.builder()
                      .add("logits\n", FERRY.allocate(DType.F32, 2, 3))
                      .metadata("request", "17")
                      .build()));
      try (TensorMessage message = next(server, Channel.Received.class).message()) {
        assertThatThrownBy(leaks::close)
            .isInstanceOf(AssertionError.class)
            .hasMessageContaining(
                "received message (\"logits\\u000a\": "
                    + message.tensor("logits\n").spec()
                    + ") with metadata {request=17}");
      }
    }
  }

  @Test
  void aSliceLeaksItsParentEvenIfOlderMemoryWasFreedMeanwhile() {
    try (TensorPool pool = TensorPool.create()) {
      Tensor older = pool.allocate(DType.F32, 1000);
      LeakCheck leaks = LeakCheck.start(pool, Duration.ZERO);
      older.close();
      for (int i = 0; i < 3000; i++) {
        pool.allocate(DType.U8, 1).close();
      }
      Tensor parent = pool.allocate(DType.I64, 4, 2);
      String spec = parent.spec().toString();
      try (Tensor slice = parent.slice(0, 1)) {
        parent.close();
        assertThatThrownBy(leaks::close)
            .hasMessageStartingWith("1 leaked")
            .hasMessageContaining("tensor " + spec + ", allocated at ")
            .hasMessageContaining("TestkitTest.aSliceLeaksItsParent");
      }
    }
  }

  @Test
  void checksNestAndALongReportIsCut() {
    try (TensorPool pool = TensorPool.create();
        LeakCheck outer = LeakCheck.start(pool, Duration.ZERO);
        Tensor older = pool.allocate(DType.U8, 1)) {
      LeakCheck inner = LeakCheck.start(pool, Duration.ZERO);
      List<Tensor> open = Stream.generate(() -> pool.allocate(DType.U8, 1)).limit(25).toList();
      assertThatThrownBy(inner::close)
          .hasMessageStartingWith("25 leaked")
          .hasMessageEndingWith("and 15 more");
      open.forEach(Tensor::close);
    }
  }

  private static <E extends Channel.Event> E next(TestProbe<Channel.Event> probe, Class<E> type) {
    return Stream.generate(() -> probe.receiveMessage(PATIENCE))
        .filter(type::isInstance)
        .map(type::cast)
        .findFirst()
        .orElseThrow();
  }
}
