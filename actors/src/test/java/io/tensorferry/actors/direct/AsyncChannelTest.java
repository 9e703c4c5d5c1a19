package io.tensorferry.actors.direct;

import static io.tensorferry.actors.direct.Fixtures.ANY_PORT;
import static io.tensorferry.actors.direct.Fixtures.LARGE;
import static io.tensorferry.actors.direct.Fixtures.consume;
import static io.tensorferry.actors.direct.Fixtures.failure;
import static io.tensorferry.actors.direct.Fixtures.filled;
import static io.tensorferry.actors.direct.Fixtures.get;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@ParameterizedClass
@ValueSource(strings = {"tcp", "shm"})
class AsyncChannelTest {
  private final String provider;
  private final List<ActorSystem<?>> systems = new ArrayList<>();
  private final ActorSystem<?> system;
  private final ChannelSettings settings;
  private final TensorPool pool;
  private final AsyncListener listener;
  private AsyncChannel client;
  private AsyncChannel server;

  AsyncChannelTest(String provider) throws Exception {
    this.provider = provider;
    system = newSystem("");
    settings = Tensorferry.get(system).settings().withProvider(provider);
    pool = Tensorferry.get(system).pool();
    listener = get(AsyncListener.listen(system, ANY_PORT, settings));
  }

  @AfterEach
  void nothingHasLeaked() throws Exception {
    for (ActorSystem<?> each : systems) {
      each.terminate();
      get(each.getWhenTerminated());
    }
    assertThat(pool.bytesInUse()).isZero();
  }

  @Test
  void whatArrivedBeforeThePeerClosedIsReceivedAndThenTheEnd() throws Exception {
    open(settings, settings);
    assertThat(client.info().provider()).isEqualTo(provider);
    assertThat(get(client.send(filled(pool, 4, 1)).result())).isEqualTo(Outcome.SENT);
    try (TensorMessage lent = filled(pool, LARGE, 2)) {
      assertThat(get(client.lend(lent, Send::confirmDelivery).result()))
          .isEqualTo(Outcome.DELIVERED);
      assertThat(lent.isOpen()).isTrue();
    }
    get(client.close());
    assertThat(get(server.whenClosed()).reason().kind()).isEqualTo(Kind.PEER_CLOSED);

    assertThat(receive()).isEqualTo(1);
    assertThat(receive()).isEqualTo(2);
    assertThat(get(server.receive())).isEmpty();
    TransferFailedException late = failed(server.send(filled(pool, 4, 3)));
    assertThat(late.outcome()).isEqualTo(Outcome.NOT_SENT);
    assertThat(late.closeReason().orElseThrow().kind()).isEqualTo(Kind.PEER_CLOSED);
    failed(server.post(filled(pool, 4, 0)));
  }

  @Test
  void aRejectedPeerLearnsWhy() throws Exception {
    var connecting =
        AsyncChannel.connect(
            system, listener.endpoint(), settings.withMetadata(Map.of("tenant", "nobody")));
    ConnectionRequest request = get(listener.nextRequest()).orElseThrow();
    request.reject("unknown tenant " + request.peer().metadata().get("tenant"));

    ChannelClosedException rejected = failure(connecting, ChannelClosedException.class);
    assertThat(rejected.reason().kind()).isEqualTo(Kind.REJECTED);
    assertThat(rejected).hasMessageContaining("unknown tenant nobody");
    assertThatThrownBy(() -> listener.accept(request)).hasMessageContaining("answered already");
  }

  @Test
  void cancelledAndTimedOutReceivesLoseNothingAndCallbacksStayOffTheLoop() throws Exception {
    open(settings, settings);
    assertThat(server.receive().cancel(true)).isTrue();
    failure(server.receive().orTimeout(1, TimeUnit.MILLISECONDS), TimeoutException.class);
    var seen =
        server
            .receive()
            .thenApply(m -> consume(m.orElseThrow()) + Thread.currentThread().getName());
    client.send(filled(pool, 4, 7));
    assertThat(get(seen)).startsWith("7").doesNotContain("loop");
  }

  @Test
  void unreceivedMessagesStopTheSenderAndAreClosedWithTheChannel() throws Exception {
    open(settings, settings.withBudget(1));
    get(client.send(filled(pool, LARGE, 1)).result());
    assertThat(failed(client.send(filled(pool, LARGE, 2), s -> s.within(Duration.ofMillis(100)))))
        .hasMessageContaining("NOT_SENT")
        .hasMessageContaining("deadline");
    Transfer<Outcome> cancelled = client.send(filled(pool, LARGE, 3));
    cancelled.cancel();
    assertThat(failed(cancelled).closeReason()).isEmpty();

    assertThat(receive()).isEqualTo(1);
    get(client.send(filled(pool, LARGE, 4)).result());
    get(server.close());
    assertThat(get(server.receive())).isEmpty();
    assertThat(pool.bytesInUse()).isZero();
  }

  @Test
  void aFullQueueRefusesUntilTheSenderResumes() throws Exception {
    open(with("max-queued-sends = 1"), with("window = 1, receive-mode = posted"));
    List<Transfer<Outcome>> sends =
        IntStream.range(0, 3).mapToObj(i -> client.send(filled(pool, LARGE, i))).toList();
    assertThat(failed(sends.get(2))).hasMessageContaining("queue was full");
    sends.forEach(Transfer::cancel);
    for (Transfer<Outcome> send : sends) {
      failed(send);
    }
    assertThat(failed(client.send(filled(pool, 4, 8)))).hasMessageContaining("queue was full");

    client.resume();
    client.send(filled(pool, 4, 9));
    assertThat(consume(get(server.post(filled(pool, 4, 0)).result()))).isEqualTo(9);
  }

  @Test
  void postedBuffersAreFilledInPlaceOrTakenBack() throws Exception {
    open(settings, settings.withReceiveMode(ReceiveMode.POSTED));
    Transfer<TensorMessage> cancelled = server.post(filled(pool, LARGE, 0));
    cancelled.cancel();
    assertThat(failed(cancelled)).hasMessageContaining("cancelled");

    try (Tensor own = pool.allocate(DType.I32, LARGE)) {
      Transfer<TensorMessage> post = server.post(TensorMessage.of("x", own.share()));
      client.send(filled(pool, LARGE, 5));
      assertThat(consume(get(post.result()))).isEqualTo(5);
      assertThat(own.ints().get(LARGE - 1)).isEqualTo(5);
    }
    Transfer<TensorMessage> unfilled = server.post(filled(pool, LARGE, 0));
    get(client.close());
    assertThat(failed(unfilled).closeReason().orElseThrow().kind()).isEqualTo(Kind.PEER_CLOSED);
  }

  @Test
  void offersAreAnsweredWithMemoryThePoolOrARefusal() throws Exception {
    open(settings, settings.withReceiveMode(ReceiveMode.OFFERS));
    List<Transfer<Outcome>> sends =
        IntStream.range(0, 3).mapToObj(i -> client.send(filled(pool, LARGE, i))).toList();
    Channel.Offer first = get(server.nextOffer()).orElseThrow();
    get(server.nextOffer()).orElseThrow().decline("no room");
    get(server.nextOffer()).orElseThrow().acceptIntoPool();
    try (TensorMessage small = filled(pool, 4, 0)) {
      assertThatThrownBy(() -> server.accept(first, small)).hasMessageContaining("x");
      assertThatThrownBy(() -> client.accept(first, small)).hasMessageContaining("another channel");
      assertThat(small.isOpen()).isTrue();
    }

    assertThat(consume(get(server.accept(first, filled(pool, LARGE, -1)).result()))).isZero();
    assertThat(failed(sends.get(1))).hasMessage("DECLINED: no room");
    assertThat(receive()).isEqualTo(2);
    assertThat(failure(client.close(), ChannelClosedException.class))
        .hasMessageContaining("undelivered sends: 1");
  }

  @Test
  void badOptionsLeaveTheMessageWithTheCallerAndSendNothing() throws Exception {
    open(settings, settings);
    try (TensorMessage message = filled(pool, 4, 1)) {
      assertThatThrownBy(() -> client.send(message, send -> send.within(null)))
          .hasMessage("deadline");
      assertThat(message.isOpen()).isTrue();
    }
    get(client.close());
    assertThat(get(server.receive())).isEmpty();
  }

  @Test
  void aFailureCarriesItsReasonToEveryStageAfterWhatArrived() throws Exception {
    open(settings, settings.withBudget(1));
    get(client.send(filled(pool, LARGE, 1)).result());
    Transfer<Outcome> stuck = client.send(filled(pool, LARGE, 2));
    assertThat(
            failure(client.close(Duration.ofMillis(50)), ChannelClosedException.class)
                .reason()
                .kind())
        .isEqualTo(Kind.TIMED_OUT);
    assertThat(failed(stuck).closeReason().orElseThrow().kind()).isEqualTo(Kind.TIMED_OUT);

    get(server.whenClosed());
    assertThat(receive()).isEqualTo(1);
    assertThat(failure(server.receive(), ChannelClosedException.class).reason().kind())
        .isEqualTo(Kind.PEER_LOST);
  }

  @Test
  void sendsThatRaceTheCloseAllComplete() throws Exception {
    open(settings, settings);
    CompletionStage<Void> closed = server.close();
    List<CompletionStage<Boolean>> answers = new ArrayList<>();
    while (answers.size() < 20_000) {
      answers.add(client.send(filled(pool, 4, 0)).result().handle((sent, error) -> true));
    }
    get(closed);
    for (CompletionStage<Boolean> answer : answers) {
      assertThat(get(answer)).isTrue();
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void everyStageCompletesWhenTheActorSystemTerminates(boolean coordinated) throws Exception {
    ActorSystem<?> doomed =
        newSystem("akka.coordinated-shutdown.run-by-actor-system-terminate = " + coordinated);
    var connecting =
        AsyncChannel.connect(doomed, listener.endpoint(), with("receive-mode = posted"));
    server =
        get(
            listener.accept(
                get(listener.nextRequest()).orElseThrow(), with("receive-mode = offers")));
    client = get(connecting);
    TensorPool own = Tensorferry.get(doomed).pool();
    Transfer<Outcome> send =
        client.send(filled(own, LARGE, 1), s -> s.within(Duration.ofMillis(500)));
    Transfer<TensorMessage> post = client.post(filled(own, 4, 0));
    TensorMessage late = filled(own, 4, 0);
    List<CompletionStage<?>> stages =
        List.of(
            client.receive(),
            client.nextOffer(),
            client.whenClosed(),
            AsyncChannel.connect(doomed, listener.endpoint()),
            get(AsyncListener.listen(doomed, ANY_PORT)).nextRequest());

    doomed.terminate();
    failed(send);
    failed(post);
    for (CompletionStage<?> stage : stages) {
      get(stage.handle((value, error) -> null));
    }
    get(doomed.getWhenTerminated());
    assertThat(failed(client.send(late)).outcome()).isEqualTo(Outcome.NOT_SENT);
    assertThat(late.isOpen()).isFalse();
    assertThatThrownBy(() -> AsyncChannel.connect(doomed, listener.endpoint()))
        .isInstanceOf(IllegalStateException.class);
  }

  private ActorSystem<?> newSystem(String config) {
    ActorSystem<?> created =
        ActorSystem.create(
            Behaviors.empty(),
            "test",
            ConfigFactory.parseString("akka.loglevel = WARNING\n" + config));
    systems.add(created);
    return created;
  }

  private ChannelSettings with(String overrides) {
    return settings.withOverrides(ConfigFactory.parseString(overrides));
  }

  @Test
  void optionsThatThrowAnErrorLeaveTheMessageWithItsOwnerAndNothingOpen() throws Exception {
    open(settings, settings);
    try (TensorMessage message = filled(pool, 4, 1)) {
      assertThatThrownBy(
              () ->
                  client.send(
                      message,
                      send -> {
                        throw new AssertionError("the caller's own");
                      }))
          .hasMessage("the caller's own");
      assertThat(message.isOpen()).isTrue();
    }
    get(client.close());
    assertThat(pool.bytesInUse()).isZero();
  }

  @Test
  void aSnapshotAfterTerminationFailsRatherThanHangs() throws Exception {
    open(settings, settings);
    system.terminate();
    get(system.getWhenTerminated());
    failure(client.inspect(), IllegalStateException.class);
  }

  @Test
  void aCancelOrDeadlineIsAnsweredWhileACloseStillWaits() throws Exception {
    ChannelSettings posted = settings.withReceiveMode(ReceiveMode.POSTED);
    open(posted, posted);
    Transfer<Outcome> stuck = client.send(filled(pool, LARGE, 1));
    Transfer<Outcome> cancelled = client.send(filled(pool, LARGE, 2));
    Transfer<Outcome> late =
        client.send(filled(pool, LARGE, 3), send -> send.within(Duration.ofMillis(200)));
    Transfer<TensorMessage> post = client.post(filled(pool, 4, 0));
    CompletionStage<Void> closed = client.close(Duration.ofMinutes(10));
    cancelled.cancel();
    post.cancel();
    for (Transfer<?> transfer : List.of(cancelled, late, post)) {
      assertThat(failed(transfer).closeReason()).isEmpty();
    }
    stuck.cancel();
    get(closed);
  }

  private void open(ChannelSettings ofClient, ChannelSettings ofServer) throws Exception {
    var pair = ChannelPair.openAsync(system, ofClient, ofServer);
    client = pair.client();
    server = pair.server();
  }

  private int receive() throws Exception {
    return consume(get(server.receive()).orElseThrow());
  }

  private static TransferFailedException failed(Transfer<?> transfer) throws Exception {
    return failure(transfer.result(), TransferFailedException.class);
  }
}
