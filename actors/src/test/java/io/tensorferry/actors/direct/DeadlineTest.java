package io.tensorferry.actors.direct;

import static io.tensorferry.actors.direct.Fixtures.ANY_PORT;
import static io.tensorferry.actors.direct.Fixtures.LARGE;
import static io.tensorferry.actors.direct.Fixtures.consume;
import static io.tensorferry.actors.direct.Fixtures.failure;
import static io.tensorferry.actors.direct.Fixtures.filled;
import static io.tensorferry.actors.direct.Fixtures.get;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.RecordCodec;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What a request's receiver learns of its time and its cancel, and what its asker learns back. */
class DeadlineTest {
  private static final Duration LONG = Duration.ofMinutes(2);

  private final ActorTestKit kit =
      ActorTestKit.create(
          ConfigFactory.parseString(
                  "akka.actor.testkit.typed { single-expect-default = 60s, system-shutdown-default = 60s }")
              .withFallback(ConfigFactory.load()));
  private final Tensorferry ferry = Tensorferry.get(kit.system());
  private final TensorPool pool = ferry.pool();
  private final AsyncListener listener = get(AsyncListener.listen(kit.system(), ANY_PORT));
  private final TestProbe<Channel.Event> handler = kit.createTestProbe();
  private AsyncChannel client;
  private AsyncChannel server;

  DeadlineTest() throws Exception {}

  @AfterEach
  void nothingHasLeaked() {
    try {
      handler.awaitAssert(() -> assertThat(pool.bytesInUse()).isZero());
    } finally {
      kit.shutdownTestKit();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"tcp", "shm"})
  void requestsThatWereGivenUpNeverReachAPlainReceiver(String provider) throws Exception {
    // The small budget keeps most of them in the channel, and the rest wait for a receive.
    open(ferry.settings().withProvider(provider), ferry.settings().withBudget(64 << 10));
    List<CompletableFuture<TensorMessage>> asks =
        IntStream.range(0, 300)
            .mapToObj(i -> client.ask(filled(pool, i % 50 == 49 ? LARGE : 256, i), LONG))
            .toList();
    try (TensorMessage first = next()) {
      // The first one last, so that its cancel shows that all have arrived.
      IntStream.range(0, asks.size()).forEach(i -> asks.get(asks.size() - 1 - i).cancel(false));
      get(Requests.whenCancelled(first));
    }
    var wanted = client.ask(filled(pool, 1, -1), LONG);
    TensorMessage request = next();
    server.send(Requests.reply(request, request));

    assertThat(consume(get(wanted))).isEqualTo(-1);
    get(client.close());
  }

  @Test
  void aHandlerSeesTheTimeLeftAndThenTheCancel() throws Exception {
    open();
    var reply = client.ask(filled(pool, 1, 1), LONG);
    TensorMessage request = RecordCodec.<String>ofText("s", s -> s, s -> s).attach("", next());
    request.close();
    var cancelled = Requests.whenCancelled(request);
    assertThat(Requests.timeLeft(request).orElseThrow()).isBetween(LONG.dividedBy(4), LONG);
    assertThat(Requests.isCancelled(request)).isFalse();
    reply.cancel(false);

    get(cancelled);
    assertThat(Requests.isCancelled(request)).isTrue();
    assertThat(Requests.timeLeft(request)).contains(Duration.ZERO);
  }

  @Test
  void aDeadlinePassesWithNoWordFromTheAsker() throws Exception {
    open();
    client.send(byHand("1", "0"));
    client.send(byHand("2", "-5"));
    client.send(byHand("3", "9".repeat(30)));
    for (String id : List.of("2", "3")) {
      try (TensorMessage request = next()) {
        assertThat(request.metadata()).isEqualTo(Map.of("tensorferry.request", id));
        assertThat(Requests.timeLeft(request)).isEmpty();
      }
    }
    try (TensorMessage request = receiveWhateverItsTime(byHand("4", "30"))) {
      get(Requests.whenCancelled(request));
    }
  }

  @Test
  void theEndOfTheChannelCancelsWhatIsNotAnswered() throws Exception {
    open();
    var answered = client.ask(filled(pool, 1, 1), LONG);
    client.ask(filled(pool, 1, 2), LONG);
    TensorMessage first = next();
    var never = Requests.whenCancelled(first);
    server.send(Requests.reply(first, first));
    consume(get(answered));
    try (TensorMessage second = next()) {
      var cancelled = Requests.whenCancelled(second);
      get(client.close());
      get(cancelled);
    }
    assertThat(Requests.isCancelled(first)).isFalse();
    assertThat(never.toCompletableFuture()).isNotDone();
  }

  @Test
  void aRequestStatesItsTimeAsItLeavesAndAgainWhenPassedOn() throws Exception {
    Asker asker = Asker.create(kit.system(), handler.ref());
    var channel = ferry.connect(listener.endpoint(), asker.handler());
    asker.ask(channel, filled(pool, 1, 1), LONG);
    Duration wait = Duration.ofMillis(300);
    failure(asker.ask(channel, filled(pool, 1, 2), wait), TimeoutException.class);
    accept(ferry.settings());
    TensorMessage request = next();
    assertThat(Requests.timeLeft(request).orElseThrow()).isLessThan(LONG.minus(wait).plusMillis(2));

    open();
    failure(asker.ask(channel, TensorMessage.of(Map.of()), wait), TimeoutException.class);
    Duration left = Requests.timeLeft(request).orElseThrow();
    client.send(request);
    TensorMessage passedOn = next();
    assertThat(Requests.timeLeft(passedOn).orElseThrow()).isLessThan(left.plusMillis(2));
    assertThat(consume(passedOn)).isEqualTo(1);
    channel.tell(Channel.close());
    get(Requests.whenCancelled(request));
  }

  @Test
  void aCancelledRequestIsNotPassedOn() throws Exception {
    open();
    var reply = client.ask(filled(pool, 1, 1), LONG);
    TensorMessage request = next();
    reply.cancel(false);
    get(Requests.whenCancelled(request));

    assertThat(failure(server.send(request).result(), TransferFailedException.class))
        .hasMessageContaining("deadline");
  }

  @Test
  void aFailureHasACodeAndATrace() throws Exception {
    open();
    for (Code code : Code.values()) {
      var reply = client.ask(TensorMessage.of(Map.of()), LONG);
      try (TensorMessage request = next()) {
        server.send(Requests.fail(request, code, "no"));
      }
      RequestFailedException failed = failure(reply, RequestFailedException.class);
      assertThat(failed.code()).isEqualTo(code);
      assertThat(failed.didNotRun()).isEqualTo(code == Code.OVERLOADED || code == Code.UNAVAILABLE);
    }
    var reply = client.ask(TensorMessage.of(Map.of()), LONG);
    try (TensorMessage request = next()) {
      server.send(
          TensorMessage.builder()
              .metadata("tensorferry.reply", request.metadata().get("tensorferry.request"))
              .metadata("tensorferry.error", "no")
              .metadata("tensorferry.code", "new")
              .metadata("tensorferry.trace", "x".repeat(1 << 16) + "\nlast\u001b\n")
              .build());
    }
    RequestFailedException failed = failure(reply, RequestFailedException.class);
    assertThat(failed.code()).isEqualTo(Code.INTERNAL);
    assertThat(failed.getMessage()).endsWith("x\n  last\\u001b").hasSizeLessThan(17 << 10);
  }

  @Test
  void aLentRequestStaysItsOwnersWhateverTheResult() throws Exception {
    open(ferry.settings(), ferry.settings().withReceiveMode(ReceiveMode.OFFERS));
    TensorMessage lent = filled(pool, LARGE, 1);
    var reply = client.askLending(lent, LONG);
    get(server.nextOffer()).orElseThrow().acceptIntoPool();
    TensorMessage request = next();
    request.tensor("x").ints().put(0, 7);
    request.close();
    server.send(Requests.reply(request, filled(pool, 1, 2)));
    assertThat(consume(get(reply))).isEqualTo(2);

    BlockingChannel blocking = new BlockingChannel(client, false, closed -> {});
    assertThatThrownBy(() -> blocking.askLending(lent, Duration.ofMillis(20)))
        .isInstanceOf(TimeoutException.class);
    Thread.currentThread().interrupt();
    assertThatThrownBy(() -> blocking.askLending(lent, LONG))
        .isInstanceOf(InterruptedException.class);
    assertThat(consume(lent)).isEqualTo(1);
    assertThat(pool.bytesInUse()).as("the channel has let go by now").isZero();
  }

  @Test
  void aBlockingChannelThatKeepsConnectedNeedsNoResume() throws Exception {
    var connecting = AsyncChannel.keepConnected(kit.system(), listener.endpoint());
    accept(ferry.settings().withReceiveMode(ReceiveMode.OFFERS));
    client = get(connecting);
    var lost = client.send(filled(pool, 1, 1));
    get(server.nextOffer());
    get(server.close());
    assertThat(failure(lost.result(), TransferFailedException.class).needsResume()).isTrue();

    accept(ferry.settings());
    new BlockingChannel(client, true, closed -> {}).send(filled(pool, 1, 2));
    assertThat(consume(next())).isEqualTo(2);
    var reply = client.ask(filled(pool, 1, 3), LONG);
    try (TensorMessage request = next()) {
      // Once a later send is answered, so is the request's.
      get(client.send(TensorMessage.of(Map.of()), Send::confirmDelivery).result());
      next().close();
      reply.cancel(false);
      get(Requests.whenCancelled(request));
    }
    get(client.close());
  }

  @Test
  void keepConnectedFailsIfItsFirstConnectionIsRefusedForGood() throws Exception {
    var connecting = AsyncChannel.keepConnected(kit.system(), listener.endpoint());
    get(listener.nextRequest()).orElseThrow().reject("not you");

    assertThat(failure(connecting, ChannelClosedException.class).reason().kind())
        .isEqualTo(CloseReason.Kind.REJECTED);
  }

  /** Memory that the receiver supplies comes back to it even with a request that is too late. */
  private TensorMessage receiveWhateverItsTime(TensorMessage request) throws Exception {
    open(ferry.settings(), ferry.settings().withReceiveMode(ReceiveMode.POSTED));
    client.send(request);
    return get(server.post(TensorMessage.of(Map.of())).result());
  }

  private void open() throws Exception {
    open(ferry.settings(), ferry.settings());
  }

  private void open(ChannelSettings dialling, ChannelSettings accepting) throws Exception {
    var connecting = AsyncChannel.connect(kit.system(), listener.endpoint(), dialling);
    accept(accepting);
    client = get(connecting);
  }

  private void accept(ChannelSettings settings) throws Exception {
    server = get(listener.accept(get(listener.nextRequest()).orElseThrow(), settings));
  }

  private TensorMessage next() throws Exception {
    return get(server.receive()).orElseThrow();
  }

  private static TensorMessage byHand(String id, String timeout) {
    return TensorMessage.builder()
        .metadata("tensorferry.request", id)
        .metadata("tensorferry.timeout", timeout)
        .build();
  }
}
