package io.tensorferry.actors.direct;

import static io.tensorferry.actors.direct.Fixtures.ANY_PORT;
import static io.tensorferry.actors.direct.Fixtures.LARGE;
import static io.tensorferry.actors.direct.Fixtures.consume;
import static io.tensorferry.actors.direct.Fixtures.failure;
import static io.tensorferry.actors.direct.Fixtures.filled;
import static io.tensorferry.actors.direct.Fixtures.get;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRef;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Kind;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Request and reply, from stages, a blocking thread and actors. */
class AskTest {
  private static final Duration LONG = Duration.ofMinutes(2);
  private static final Duration SHORT = Duration.ofMillis(20);

  private final ActorTestKit kit =
      ActorTestKit.create(
          ConfigFactory.parseString(
                  "akka.actor.testkit.typed { single-expect-default = 60s, system-shutdown-default = 60s }")
              .withFallback(ConfigFactory.load()));
  private final Tensorferry ferry = Tensorferry.get(kit.system());
  private final TensorPool pool = ferry.pool();
  private final AsyncListener listener = get(AsyncListener.listen(kit.system(), ANY_PORT));
  private final TestProbe<Channel.Event> handler = kit.createTestProbe();
  private final Asker asker = Asker.create(kit.system(), handler.ref());
  private AsyncChannel client;
  private AsyncChannel server;

  AskTest() throws Exception {}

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
  void manyRequestsAreAnsweredInAnyOrder(String provider) throws Exception {
    open(ferry.settings().withProvider(provider), ferry.settings());
    List<CompletableFuture<TensorMessage>> replies =
        IntStream.range(0, 300)
            .mapToObj(i -> client.ask(filled(pool, i % 30 == 0 ? LARGE : 4, i), LONG))
            .toList();
    List<TensorMessage> requests = new ArrayList<>();
    while (requests.size() < replies.size()) {
      requests.add(next(server));
    }
    Collections.shuffle(requests, new Random(1));
    for (TensorMessage request : requests) {
      int value = consume(request);
      server.send(Requests.reply(request, filled(pool, value % 7 == 0 ? LARGE : 4, -value)));
    }

    for (int i = 0; i < replies.size(); i++) {
      assertThat(consume(get(replies.get(i)))).isEqualTo(-i);
    }
  }

  @Test
  void aChannelThatDoesNotReportToTheAskerIsNotBlamedOnThePeer() throws Exception {
    var channel = ferry.connect(listener.endpoint(), handler.ref());
    var reply = asker.ask(channel, filled(pool, 1, 1), LONG);
    accept(ferry.settings());
    consume(next(server));
    RequestFailedException failure = failure(reply, RequestFailedException.class);
    assertThat(failure.kind()).isEqualTo(RequestFailedException.Kind.WRONG_HANDLER);
    assertThat(failure).hasMessageContaining("asker.handler()");
  }

  @Test
  void bothEndsAskBesidePlainMessages() throws Exception {
    open();
    var fromClient = client.ask(filled(pool, 1, 1), LONG);
    var fromServer = server.ask(filled(pool, 1, 2), LONG);
    echo(client);
    client.send(filled(pool, 1, 3));
    echo(server);

    assertThat(consume(get(fromClient))).isEqualTo(1);
    assertThat(consume(get(fromServer))).isEqualTo(2);
    TensorMessage plain = next(server);
    assertThat(Requests.isRequest(plain)).isFalse();
    assertThatThrownBy(() -> Requests.reply(plain, plain)).hasMessageContaining("use ask");
    assertThat(consume(plain)).isEqualTo(3);
  }

  @Test
  void aPeerWrittenFromTheProtocolPageIsUnderstood() throws Exception {
    open();
    var good = client.ask(TensorMessage.builder().metadata("a", "b").build(), LONG);
    var bad = client.ask(TensorMessage.of(Map.of()), LONG);
    try (TensorMessage first = next(server);
        TensorMessage second = next(server)) {
      assertThat(first.metadata()).containsOnlyKeys("a", "tensorferry.request");
      server.send(byHand(second).metadata("tensorferry.error", "no\u001b[0m").build());
      server.send(byHand(first).metadata("c", "d").build());
    }

    try (TensorMessage reply = get(good)) {
      assertThat(reply.metadata()).isEqualTo(Map.of("c", "d"));
    }
    RequestFailedException failed = failure(bad, RequestFailedException.class);
    assertThat(failed.kind()).isEqualTo(Kind.FAILED_BY_PEER);
    assertThat(failed.reason()).isEqualTo("no\\u001b[0m");
  }

  @Test
  void lateCancelledAndRepeatedRepliesAreReleased() throws Exception {
    open();
    var cancelled = client.ask(filled(pool, 1, 1), LONG);
    var timedOut = client.ask(filled(pool, 1, 2), LONG);
    var answered = client.ask(filled(pool, 1, 3), LONG);
    List<TensorMessage> requests = List.of(next(server), next(server), next(server));
    assertThat(cancelled.cancel(false)).isTrue();
    failure(timedOut.orTimeout(1, MILLISECONDS), TimeoutException.class);
    for (TensorMessage request : requests) {
      int value = consume(request);
      server.send(Requests.reply(request, filled(pool, LARGE, value)));
      server.send(Requests.reply(request, filled(pool, LARGE, 0)));
    }
    server.send(filled(pool, 1, 4));

    assertThat(consume(get(answered))).isEqualTo(3);
    assertThat(consume(next(client))).isEqualTo(4);
  }

  @Test
  void aTimeoutTakesBackARequestThatHasNotLeft() throws Exception {
    open(ferry.settings(), ferry.settings().withReceiveMode(ReceiveMode.POSTED));

    assertThat(failure(client.ask(filled(pool, LARGE, 1), SHORT), TimeoutException.class))
        .hasMessageContaining("20 ms");
    // With no buffer posted, a close could not succeed while that request stood.
    get(client.close());
  }

  @Test
  void aDeclinedRequestFailsAsNotSent() throws Exception {
    open(ferry.settings(), ferry.settings().withReceiveMode(ReceiveMode.OFFERS));
    var reply = client.ask(filled(pool, 1, 1), LONG);
    get(server.nextOffer()).orElseThrow().decline("too busy");

    assertThat(failure(reply, RequestFailedException.class)).hasMessage("NOT_SENT: too busy");
  }

  @Test
  void aClosedChannelFailsOpenAndLaterRequests() throws Exception {
    open();
    var reply = client.ask(filled(pool, 1, 1), LONG);
    next(server).close();
    get(server.close());

    RequestFailedException failed = failure(reply, RequestFailedException.class);
    assertThat(failed.kind()).isEqualTo(Kind.CHANNEL_CLOSED);
    assertThat(failed.closeReason().orElseThrow().kind()).isEqualTo(CloseReason.Kind.PEER_CLOSED);
    get(client.whenClosed());
    assertThat(failure(client.ask(filled(pool, 1, 2), LONG), RequestFailedException.class).kind())
        .isEqualTo(Kind.NOT_SENT);
  }

  @Test
  void aBadTimeoutLeavesTheRequestWithItsOwner() throws Exception {
    open();
    TensorMessage request = filled(pool, 1, 1);
    for (Duration bad : List.of(Duration.ZERO, Duration.ofDays(-1), Duration.ofDays(25))) {
      assertThatThrownBy(() -> client.ask(request, bad)).hasMessageContaining("at most 24 days");
    }
    assertThat(consume(request)).isEqualTo(1);
    assertThatThrownBy(() -> client.ask(request, LONG)).isInstanceOf(IllegalStateException.class);
  }

  @Test
  void aBlockingAskReturnsTheReplyOrThrows() throws Exception {
    open();
    BlockingChannel blocking = new BlockingChannel(client, false, closed -> {});
    server.receive().thenAccept(r -> server.send(Requests.reply(r.get(), r.get())));
    assertThat(consume(blocking.ask(filled(pool, 1, 1), LONG))).isEqualTo(1);

    server.receive().thenAccept(r -> server.send(Requests.fail(r.get(), "" + consume(r.get()))));
    assertThatThrownBy(() -> blocking.ask(filled(pool, 1, 2), LONG))
        .isInstanceOf(RequestFailedException.class)
        .hasMessage("FAILED_BY_PEER: 2");

    assertThatThrownBy(() -> blocking.ask(filled(pool, 1, 3), SHORT))
        .isInstanceOf(TimeoutException.class);
    get(server.close());
  }

  @Test
  void anActorGetsItsReplyOrFailureWithItsToken() throws Exception {
    ActorRef<Channel.Command> channel = connectAsker();
    asker.ask(channel, filled(pool, 1, 1), LONG, handler.ref(), "first");
    asker.ask(channel, filled(pool, 1, 2), LONG, handler.ref(), "second");
    server.send(filled(pool, 1, 3));
    echo(server);
    next(server).close();

    assertThat(consume(expect(Channel.Received.class).message())).isEqualTo(3);
    Channel.Received reply = expect(Channel.Received.class);
    assertThat(reply.token()).isEqualTo("first");
    assertThat(consume(reply.message())).isEqualTo(1);
    get(server.close());
    Asker.Failed failed = expect(Asker.Failed.class);
    assertThat(failed.token()).isEqualTo("second");
    assertThat(failed.cause()).hasMessageStartingWith("CHANNEL_CLOSED");
    expect(Channel.Closed.class);
  }

  @Test
  void oneAskerKeepsItsChannelsApart() throws Exception {
    ActorRef<Channel.Command> first = connectAsker();
    AsyncChannel firstServer = server;
    connectAsker();
    var reply = asker.ask(first, filled(pool, 1, 1), LONG);
    TensorMessage request = next(firstServer);
    var misdirected = Requests.reply(request, filled(pool, 1, 2));
    assertThat(get(server.send(misdirected, Send::confirmDelivery).result()))
        .isEqualTo(Outcome.DELIVERED);
    get(server.close());
    expect(Channel.Closed.class);
    firstServer.send(Requests.reply(request, request));

    assertThat(consume(get(reply))).isEqualTo(1);
  }

  @Test
  void aReplyToAStoppedActorIsReleased() throws Exception {
    TestProbe<Channel.Event> gone = kit.createTestProbe();
    asker.ask(connectAsker(), filled(pool, 1, 1), LONG, gone.ref(), "token");
    gone.stop();
    handler.expectTerminated(gone.ref());
    echo(server);
    get(server.close());

    assertThat(expect(Channel.Closed.class).reason().isFailure()).isFalse();
  }

  @Test
  void anAskerEndsWithItsHandlerAndSoDoItsChannels() throws Exception {
    TestProbe<Channel.Event> owner = kit.createTestProbe();
    Asker owned = Asker.create(kit.system(), owner.ref());
    ActorRef<Channel.Command> channel = ferry.connect(listener.endpoint(), owned.handler());
    accept(ferry.settings());
    var reply = owned.ask(channel, filled(pool, 1, 1), LONG);
    next(server).close();
    owner.stop();

    assertThat(failure(reply, RequestFailedException.class).kind()).isEqualTo(Kind.CHANNEL_CLOSED);
    assertThat(failure(server.receive(), ChannelClosedException.class))
        .hasMessageContaining("without closing the channel");
    assertThat(failure(owned.ask(channel, filled(pool, 1, 2), LONG), RequestFailedException.class))
        .hasMessageStartingWith("NOT_SENT");
  }

  private void open() throws Exception {
    open(ferry.settings(), ferry.settings());
  }

  private void open(ChannelSettings dialling, ChannelSettings accepting) throws Exception {
    var connecting = AsyncChannel.connect(kit.system(), listener.endpoint(), dialling);
    accept(accepting);
    client = get(connecting);
  }

  private ActorRef<Channel.Command> connectAsker() throws Exception {
    ActorRef<Channel.Command> channel = ferry.connect(listener.endpoint(), asker.handler());
    accept(ferry.settings());
    return channel;
  }

  private void accept(ChannelSettings settings) throws Exception {
    server = get(listener.accept(get(listener.nextRequest()).orElseThrow(), settings));
  }

  /** The handler's next event that is not a change of state. */
  private <E> E expect(Class<E> type) {
    Channel.Event event;
    do {
      event = handler.receiveMessage();
    } while (event instanceof Channel.StateChanged);
    assertThat(event).isInstanceOf(type);
    return type.cast(event);
  }

  private static TensorMessage next(AsyncChannel channel) throws Exception {
    return get(channel.receive()).orElseThrow();
  }

  private static void echo(AsyncChannel channel) throws Exception {
    TensorMessage request = next(channel);
    channel.send(Requests.reply(request, request));
  }

  private static TensorMessage.Builder byHand(TensorMessage request) {
    return TensorMessage.builder()
        .metadata("tensorferry.reply", request.metadata().get("tensorferry.request"));
  }
}
