package io.tensorferry.streams;

import static io.tensorferry.streams.StreamRig.ANY_PORT;
import static io.tensorferry.streams.StreamRig.MIB;
import static io.tensorferry.streams.StreamRig.SMALL;
import static io.tensorferry.streams.StreamRig.consume;
import static io.tensorferry.streams.StreamRig.failure;
import static io.tensorferry.streams.StreamRig.get;
import static org.assertj.core.api.Assertions.assertThat;

import akka.Done;
import akka.NotUsed;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.japi.Pair;
import akka.stream.KillSwitches;
import akka.stream.Materializer;
import akka.stream.javadsl.Flow;
import akka.stream.javadsl.Keep;
import akka.stream.javadsl.Sink;
import akka.stream.javadsl.Source;
import akka.stream.testkit.TestSubscriber;
import akka.stream.testkit.javadsl.TestSink;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.direct.AsyncListener;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What the TCK cannot see: the remote end, and the memory. */
class TensorStreamsTest {
  private static final StreamRig RIG = new StreamRig();

  /** The sender's window in messages of 1 MiB, and what the receiver's budget holds of them. */
  private static final int IN_FLIGHT = 16 + 3;

  private final AtomicInteger made = new AtomicInteger();
  private ChannelSettings settings = RIG.ferry.settings().withBudget(4 * MIB);
  private TensorStreams client;

  @AfterEach
  void nothingHasLeaked() {
    RIG.awaitNothingHeld();
  }

  @AfterAll
  static void stop() {
    RIG.close();
  }

  @ParameterizedTest
  @CsvSource({"tcp, 8, 2000", "shm, 8, 2000", "tcp, 3000000, 20", "shm, 1048576, 50"})
  void aFlowGetsEveryReplyAfterItsInputHasCompleted(String provider, int bytes, int count) {
    settings = settings.withProvider(provider);
    var served = serve(peer -> peer.flow().join(Flow.create()).run(RIG.system));
    var run =
        messages(bytes)
            .take(count)
            .viaMat(client.flow(), Keep.right())
            .map(StreamRig::consume)
            .toMat(Sink.seq(), Keep.both())
            .run(RIG.system);

    assertThat(get(run.second())).isEqualTo(numbers(count));
    assertThat(get(run.first())).isEqualTo(Done.getInstance());
    assertThat(get(get(served))).isEqualTo(Done.getInstance());
  }

  @ParameterizedTest
  @ValueSource(strings = {"tcp", "shm"})
  void demandReachesTheRemoteSender(String provider) {
    settings = settings.withProvider(provider);
    var served = serve(peer -> probe(peer.source()));
    var sent = messages(MIB).runWith(client.sink(), RIG.system);
    TestSubscriber.Probe<Integer> receiver = get(served).second();

    int taken = 0;
    for (int demand : new int[] {0, 1, 40}) {
      for (int i = 0; i < demand; i++) {
        receiver.requestNext(taken++);
      }
      awaitMade(taken + IN_FLIGHT);
      receiver.ensureSubscription().expectNoMessage(Duration.ofMillis(50));
      assertThat(made).hasValue(taken + IN_FLIGHT);
    }

    receiver.cancel();
    assertThat(get(get(served).first())).isEqualTo(Done.getInstance());
    assertThat(failure(sent)).hasMessageContaining("before the stream's end");
  }

  @ParameterizedTest
  @ValueSource(strings = {"tcp", "shm"})
  void aStalledSenderThatFailsReleasesBothEnds(String provider) {
    settings = settings.withProvider(provider);
    var served = serve(peer -> probe(peer.source()));
    var run =
        messages(MIB)
            .viaMat(KillSwitches.single(), Keep.right())
            .toMat(client.sink(), Keep.both())
            .run(RIG.system);
    awaitMade(IN_FLIGHT);
    Exception cause = new IOException("the disk\nis gone");
    run.first().abort(cause);

    assertThat(failure(run.second())).isSameAs(cause);
    assertThat(get(served).second().expectSubscriptionAndError(false))
        .isInstanceOf(StreamFailedException.class)
        .hasMessage("the peer's stream failed: the disk\\u000ais gone");
  }

  @Test
  void aFailureDownstreamOfTheReceiverFailsTheSender() {
    serve(
        peer ->
            peer.source()
                .runForeach(
                    message -> {
                      throw new IllegalStateException("bad batch " + consume(message));
                    },
                    RIG.system));

    assertThat(failure(messages(MIB).runWith(client.sink(), RIG.system)))
        .hasMessage("the peer's stream failed: bad batch 0");
  }

  @Test
  void cancellingAFlowEndsItsEndlessInputAndThePeer() {
    var served = serve(peer -> peer.flow().join(Flow.create()).run(RIG.system));
    var run =
        messages(MIB)
            .viaMat(client.flow(), Keep.right())
            .map(StreamRig::consume)
            .take(5)
            .toMat(Sink.seq(), Keep.both())
            .run(RIG.system);

    assertThat(get(run.second())).isEqualTo(numbers(5));
    assertThat(failure(run.first())).hasMessageContaining("cancelled");
    assertThat(failure(get(served))).isInstanceOf(StreamFailedException.class);
  }

  @Test
  void aServerThatTakesThreeStillDeliversItsThreeReplies() {
    var served =
        serve(peer -> peer.flow().join(Flow.of(TensorMessage.class).take(3)).run(RIG.system));

    assertThat(get(collect(messages(MIB).via(client.flow())))).isEqualTo(numbers(3));
    assertThat(get(get(served))).isEqualTo(Done.getInstance());
  }

  @Test
  void aSourceStillEmitsWhatArrivedBeforeTheChannelClosed() {
    var served = serve(peer -> probe(peer.source()));
    get(messages(SMALL).take(3).runWith(client.sink(), RIG.system));

    get(served).second().requestNext(0).requestNext(1).requestNext(2).expectComplete();
  }

  @Test
  void aMaterializerThatIsShutDownReleasesWhatWaits() {
    Materializer doomed = Materializer.createMaterializer(RIG.system);
    var served = serve(peer -> peer.source().to(Sink.never()).run(doomed));
    var sent = messages(MIB).runWith(client.sink(), RIG.system);
    awaitMade(IN_FLIGHT);
    doomed.shutdown();

    assertThat(failure(get(served))).hasMessageContaining("abruptly");
    assertThat(failure(sent)).isInstanceOf(StreamFailedException.class);
  }

  @Test
  void aPeerWhoseSystemTerminatesIsAFailureAndNoCompletion() {
    Pair<CompletionStage<Done>, TestSubscriber.Probe<Integer>> receiver;
    try (StreamRig other = new StreamRig()) {
      Endpoint endpoint =
          other.serve(
              settings,
              peer ->
                  Source.range(0, 2)
                      .map(number -> other.message(SMALL, number))
                      .concat(Source.never())
                      .runWith(peer.sink(), other.system));
      receiver = probe(TensorStreams.connect(RIG.system, endpoint).source());
      receiver.second().requestNext(0);
    }

    assertThat(receiver.second().expectError()).isInstanceOf(StreamFailedException.class);
    assertThat(failure(receiver.first())).isInstanceOf(StreamFailedException.class);
  }

  @Test
  void aPlainPeerSeesNoMarksAndItsCloseCompletesTheOutput() {
    try (AsyncListener listener = get(AsyncListener.listen(RIG.system, ANY_PORT))) {
      client = TensorStreams.connect(RIG.system, listener.endpoint());
      var sent = messages(SMALL).take(1).runWith(client.sink(), RIG.system);
      AsyncChannel plain = accept(listener, settings);
      assertThat(consume(get(plain.receive()).orElseThrow())).isZero();
      assertThat(get(plain.receive())).isEmpty();
      get(sent);

      var received = collect(client.source());
      plain = accept(listener, settings);
      plain.send(RIG.message(MIB, 7));
      get(plain.close());
      assertThat(get(received)).containsExactly(7);
    }
  }

  @ParameterizedTest
  @CsvSource({"no disk, no disk", ", IllegalStateException"})
  void aPlainPeerSeesAFailedStreamAsAFailure(@Nullable String message, String seen) {
    try (AsyncListener listener = get(AsyncListener.listen(RIG.system, ANY_PORT))) {
      client = TensorStreams.connect(RIG.system, listener.endpoint());
      var source = Source.<TensorMessage>maybe().to(client.sink()).run(RIG.system);
      AsyncChannel plain = accept(listener, settings);
      source.completeExceptionally(new IllegalStateException(message));
      assertThat(failure(plain.receive())).hasMessageContaining(seen);
    }
  }

  @Test
  void aPeerThatKeepsConnectedIsANewStreamEachTime() {
    TestProbe<Integer> firsts = TestProbe.create(RIG.system);
    TestProbe<Channel.Event> events = TestProbe.create(RIG.system);
    Endpoint endpoint =
        RIG.serve(
            settings,
            peer ->
                peer.source()
                    .take(1)
                    .runForeach(message -> firsts.ref().tell(consume(message)), RIG.system));
    var channel = RIG.ferry.keepConnected(endpoint, events.ref());

    for (int number = 0; number < 2; number++) {
      channel.tell(Channel.send(RIG.message(MIB, number)));
      assertThat(firsts.receiveMessage()).isEqualTo(number);
      Channel.Event event;
      do {
        event = events.receiveMessage();
      } while (!(event instanceof Channel.Disconnected));
      assertThat(((Channel.Disconnected) event).needsResume()).isFalse();
    }
    events.stop();
  }

  @Test
  void aDeclinedMessageFailsTheStream() {
    try (AsyncListener listener = get(AsyncListener.listen(RIG.system, ANY_PORT))) {
      var sent =
          messages(MIB)
              .runWith(TensorStreams.connect(RIG.system, listener.endpoint()).sink(), RIG.system);
      AsyncChannel plain = accept(listener, settings.withReceiveMode(ReceiveMode.OFFERS));
      get(plain.nextOffer()).orElseThrow().decline("wrong shape");

      assertThat(failure(sent)).hasMessage("a message did not reach the peer: wrong shape");
    }
  }

  @Test
  void aMessagePastThePeersLimitFailsBothEnds() {
    settings = settings.withOverrides(ConfigFactory.parseString("max-message-size = 1MiB"));
    var served = serve(peer -> collect(peer.source()));
    var sent =
        Source.from(List.of(SMALL, 2 * MIB, SMALL))
            .map(bytes -> RIG.message(bytes, 0))
            .runWith(client.sink(), RIG.system);

    assertThat(failure(sent)).hasMessageContaining("max-message-size");
    assertThat(failure(get(served))).isInstanceOf(StreamFailedException.class);
  }

  @Test
  void anEndThatCountsMoreThanArrivedIsNoCompletion() {
    assertThat(get(oneMessageAndAnEndOf("1"))).containsExactly(7);
    assertThat(failure(oneMessageAndAnEndOf("2")))
        .hasMessageStartingWith("only 1 of the peer's 2 messages arrived");
  }

  @Test
  void aSmallSendQueueDoesNotFailAStream() {
    settings = settings.withOverrides(ConfigFactory.parseString("max-queued-bytes = 1MiB"));
    var served = serve(peer -> collect(peer.source()));

    get(messages(MIB).take(20).runWith(client.sink(), RIG.system));
    assertThat(get(get(served))).isEqualTo(numbers(20));
  }

  @Test
  void aRejectedSinkTakesNothingFromUpstream() {
    settings = settings.withMetadata(Map.of("tenant", "ads"));
    serve(
        peer -> {
          peer.reject("not " + peer.peer().metadata().get("tenant"));
          return peer;
        });

    var failed = (StreamFailedException) failure(messages(MIB).runWith(client.sink(), RIG.system));
    assertThat(failed).hasMessageContaining("not ads");
    assertThat(failed.closeReason().orElseThrow().kind()).isEqualTo(CloseReason.Kind.REJECTED);
    assertThat(made).hasValue(0);
  }

  @Test
  void aClosedOrReservedElementFailsTheStream() {
    Endpoint endpoint = RIG.serve(settings, peer -> collect(peer.source()));
    client = TensorStreams.connect(RIG.system, endpoint);
    TensorMessage closed = RIG.message(SMALL, 0);
    closed.close();
    TensorMessage reserved = TensorMessage.builder().metadata("tensorferry.end", "").build();

    assertThat(failure(Source.single(closed).runWith(client.sink(), RIG.system)))
        .hasMessageContaining("is closed");
    assertThat(failure(Source.single(reserved).runWith(client.sink(), RIG.system)))
        .hasMessageContaining("reserved");
  }

  @Test
  void aGraphCanRunOnTheLoop() {
    serve(peer -> peer.flow().join(Flow.create()).run(RIG.system));
    var seen =
        messages(MIB)
            .take(2)
            .via(client.flow())
            .map(message -> consume(message) + " on " + Thread.currentThread().getName())
            .toMat(Sink.last(), Keep.right())
            .addAttributes(TensorStreams.loopAttributes(RIG.system))
            .run(RIG.system);

    assertThat(get(seen)).matches("1 on .*-tensorferry-loop-\\d+");
  }

  @Test
  void anIncomingPeerRunsOnce() {
    var served = serve(peer -> peer);
    var sent = messages(SMALL).take(1).runWith(client.sink(), RIG.system);

    assertThat(get(collect(get(served).source()))).containsExactly(0);
    assertThat(failure(collect(get(served).source()))).hasMessageContaining("answered already");
    get(sent);
  }

  @Test
  void aListenerHoldsItsPortUntilItIsCancelled() {
    var first =
        TensorStreams.listen(RIG.system, ANY_PORT)
            .viaMat(KillSwitches.single(), Keep.both())
            .to(Sink.ignore())
            .run(RIG.system);
    Endpoint taken = get(first.first());
    var second =
        TensorStreams.listen(RIG.system, taken).toMat(Sink.ignore(), Keep.both()).run(RIG.system);
    assertThat(failure(second.first())).isInstanceOf(IOException.class);
    assertThat(failure(second.second())).isInstanceOf(IOException.class);

    first.second().shutdown();
    RIG.await(() -> get(AsyncListener.listen(RIG.system, taken)).close());
  }

  /** Listens for one peer, and points {@link #client} there. */
  private <T> CompletionStage<T> serve(Function<TensorStreams.Incoming, T> onPeer) {
    CompletableFuture<T> served = new CompletableFuture<>();
    Endpoint endpoint = RIG.serve(settings, peer -> served.complete(onPeer.apply(peer)));
    client = TensorStreams.connect(RIG.system, endpoint, settings);
    return served;
  }

  /** What a source makes of a peer that is written from the protocol's page. */
  private CompletionStage<List<Integer>> oneMessageAndAnEndOf(String count) {
    CompletableFuture<CompletionStage<List<Integer>>> served = new CompletableFuture<>();
    Endpoint endpoint = RIG.serve(settings, each -> served.complete(collect(each.source())));
    ChannelSettings byHand = settings.withMetadata(Map.of("tensorferry.stream", "1"));
    AsyncChannel peer = get(AsyncChannel.connect(RIG.system, endpoint, byHand));
    peer.send(RIG.message(SMALL, 7));
    peer.send(TensorMessage.builder().metadata("tensorferry.end", count).build());
    get(peer.whenClosed());
    get(peer.close());
    return get(served);
  }

  private Source<TensorMessage, NotUsed> messages(int bytes) {
    return Source.repeat(bytes).map(size -> RIG.message(size, made.getAndIncrement()));
  }

  private void awaitMade(int count) {
    RIG.await(() -> assertThat(made).hasValueGreaterThanOrEqualTo(count));
  }

  private static Pair<CompletionStage<Done>, TestSubscriber.Probe<Integer>> probe(
      Source<TensorMessage, CompletionStage<Done>> source) {
    return source
        .map(StreamRig::consume)
        .toMat(TestSink.<Integer>create(RIG.system), Keep.both())
        .run(RIG.system);
  }

  private static CompletionStage<List<Integer>> collect(Source<TensorMessage, ?> source) {
    return source.map(StreamRig::consume).runWith(Sink.seq(), RIG.system);
  }

  private static AsyncChannel accept(AsyncListener listener, ChannelSettings settings) {
    return get(listener.accept(get(listener.nextRequest()).orElseThrow(), settings));
  }

  private static List<Integer> numbers(int count) {
    return IntStream.range(0, count).boxed().toList();
  }
}
