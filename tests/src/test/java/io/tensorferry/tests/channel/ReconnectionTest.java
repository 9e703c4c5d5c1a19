package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.actors.Outcome.UNKNOWN;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.PATIENCE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.DeadLetter;
import akka.actor.typed.javadsl.Adapter;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Channel.Disconnected;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.Send;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The test decides when each connection is accepted, and cuts it at a relay. */
class ReconnectionTest extends SharedRig {
  private static final String NEVER_AGAIN =
      "reconnect-min-backoff = 1h, reconnect-max-backoff = 1h";

  private Inbox<ConnectionRequest> gatekeeper;
  private RoundRobinProxy relay;
  private End client;

  @BeforeEach
  void listen() throws IOException {
    gatekeeper = new Inbox<>(rig);
    relay = new RoundRobinProxy(rig.listenForRequests(gatekeeper, ""));
  }

  @AfterEach
  void stopListening() throws IOException {
    relay.close();
    gatekeeper.stop();
  }

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void aLossSaysWhatBecameOfEachSendAndNoneIsSentAgain(String provider) throws IOException {
    String allowed = "providers = [" + provider + "]";
    dial(allowed);
    End first = accept(allowed + ", budget = 1");
    client.tell(Channel.send(rig.message(0, SMALL)).answerTo(client.ref(), 0));
    client.expectAnswer(0, DELIVERED);
    client.tell(Channel.send(rig.message(1, SMALL)).answerTo(client.ref(), 1));
    client.sendInChunks(2, 3 << 20);
    Rig.awaitTrue(() -> "the second did not arrive", () -> first.inspect().isWaitingForMemory());
    relay.cut();

    Disconnected lost = client.take(Disconnected.class);
    assertThat(client.all(Channel.Answer.class)).hasSize(3);
    assertThat(client.outcomes(2)).isEqualTo(Map.of(1, UNKNOWN, 2, NOT_SENT));
    assertThat(lost.reason().kind()).isEqualTo(Kind.PEER_LOST);
    assertThat(lost.needsResume()).isTrue();
    End second = accept(allowed);
    client.send(3, SMALL);
    assertThat(client.expectAnswer(3, NOT_SENT).needsResume()).isTrue();
    client.tell(Channel.resume());
    client.send(4, LARGE);
    second.receive(4, LARGE);
    second.send(5, LARGE);
    client.receive(5, LARGE);
    client.tell(Channel.close());
    assertThat(client.expectClosed(Kind.CLOSED).succeeded()).isTrue();
    assertThat(second.all(Received.class)).hasSize(1);
  }

  @Test
  void sendsWaitThroughFailedAttemptsWithinTheirDeadlinesAndTheQueuesBound() {
    dial("max-queued-sends = 2, reconnect-min-backoff = 2ms, reconnect-max-backoff = 1h");
    client.send(0, LARGE);
    client.tell(client.confirmed(1, SMALL).within(Duration.ofMillis(1)));
    assertThat(client.expectAnswer(1, NOT_SENT).reason()).contains("deadline");
    client.tell(Channel.cancel(client.send(2, SMALL)));
    assertThat(client.expectAnswer(2, NOT_SENT).reason()).contains("cancelled");
    client.tell(client.confirmed(3, SMALL).within(PATIENCE));
    client.send(4, SMALL);
    assertThat(client.expectAnswer(4, NOT_SENT).reason()).contains("max-queued-sends");
    for (int failures = 1; failures <= 4; failures++) {
      gatekeeper.take(ConnectionRequest.class).reject("not yet");
      Disconnected refused = client.take(Disconnected.class);
      assertThat(refused.reason().kind()).isEqualTo(Kind.REJECTED);
      assertThat(refused.failures()).isEqualTo(failures);
      assertThat(refused.retryDelay())
          .isBetween(Duration.ofMillis(1L << (failures - 1)), Duration.ofMillis(1L << failures));
    }
    End server = accept("");
    server.receive(0, LARGE);
    server.receive(3, SMALL);
    assertThat(client.outcomes(2)).isEqualTo(Map.of(0, DELIVERED, 3, DELIVERED));
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aFailedAttemptLeavesNoDeadLetterForTheLog(boolean reconnecting) {
    Inbox<DeadLetter> letters = new Inbox<>(rig);
    var events = rig.system.classicSystem().eventStream();
    events.subscribe(Adapter.toClassic(letters.ref()), DeadLetter.class);
    if (reconnecting) {
      dial(NEVER_AGAIN);
    } else {
      client = rig.dial(relay.endpoint(), "");
    }
    gatekeeper.take(ConnectionRequest.class).reject("no");
    Class<? extends Channel.Event> end = reconnecting ? Disconnected.class : Closed.class;
    client.take(end);
    client.tell(Channel.close());
    Rig.awaitTrue(() -> "it did not stop", Adapter.toClassic(client.channel())::isTerminated);
    client.send(0, SMALL);
    client.tell(Channel.close());
    client.expectAnswer(0, NOT_SENT);
    letters.flush();
    letters.stop();
    assertThat(letters.all(DeadLetter.class))
        .noneMatch(letter -> letter.message() instanceof Channel.Command);
  }

  @Test
  void everyFailureThatAWrongSecretCausesNamesIt() {
    client = rig.end();
    Asker asker = Asker.create(rig.system, client.ref());
    var listener =
        Rig.await(
            rig.ferry.listen(Rig.ANY_PORT, rig.end().ref(), rig.settings("").withSecret("one")));
    try (listener) {
      var channel =
          rig.ferry.keepConnected(
              listener.endpoint(), asker.handler(), rig.settings(NEVER_AGAIN).withSecret("other"));
      assertThat(client.take(Disconnected.class).reason().kind()).isEqualTo(Kind.UNAUTHENTICATED);
      client.tell(client.confirmed(0, SMALL).within(Duration.ofMillis(1)));
      assertThat(client.expectAnswer(0, NOT_SENT).reason()).contains("secret");
      var reply = asker.ask(channel, rig.message(1, SMALL), Duration.ofMillis(1));
      assertThatThrownBy(() -> Rig.await(reply)).hasMessageContaining("secret");
      client.send(2, SMALL);
      client.tell(Channel.close(Duration.ofMillis(1)));
      assertThat(client.expectClosed(Kind.UNAUTHENTICATED).reason().message()).contains("secret");
    }
  }

  @Test
  void aConnectionThatLostNothingNeedsNoResume() {
    dial("");
    End first = accept("receive-mode = offers");
    client.send(0, LARGE);
    first.take(Offer.class).decline("no");
    client.expectAnswer(0, DECLINED);
    Send cancelled = client.send(1, LARGE);
    first.take(Offer.class);
    client.tell(Channel.cancel(cancelled));
    client.expectAnswer(1, NOT_SENT);
    first.tell(Channel.close());
    Disconnected left = client.take(Disconnected.class);
    assertThat(left.reason().kind()).isEqualTo(Kind.PEER_CLOSED);
    assertThat(left.needsResume()).isFalse();
    client.send(2, SMALL);
    accept("").receive(2, SMALL);
  }

  @Test
  void postsComeBackWithTheirConnectionAndOthersWaitForTheNext() throws IOException {
    dial("receive-mode = posted");
    client.tell(Channel.post(rig.buffers(SMALL), "first"));
    accept("");
    relay.cut();
    client.take(Disconnected.class);
    assertThat(client.take(Returned.class).token()).isEqualTo("first");
    client.tell(Channel.cancel(client.tell(Channel.post(rig.buffers(SMALL), "cancelled"))));
    assertThat(client.take(Returned.class).token()).isEqualTo("cancelled");
    client.tell(Channel.post(rig.buffers(LARGE), "second"));
    accept("").send(0, LARGE);
    assertThat(client.receive(0, LARGE).token()).isEqualTo("second");
  }

  @Test
  void anOfferOfAnEarlierConnectionGivesItsMemoryBack() throws IOException {
    dial("receive-mode = offers");
    accept("").send(0, LARGE);
    Offer stale = client.take(Offer.class);
    relay.cut();
    accept("").send(1, LARGE);
    stale.accept(rig.buffers(LARGE), "stale");
    assertThat(client.take(Returned.class).token()).isEqualTo("stale");
    client.take(Offer.class).acceptIntoPool();
    client.receive(1, LARGE);
  }

  @Test
  void aCloseWaitsForAConnectionToDeliverWhatWasSent() {
    dial("");
    client.send(0, LARGE);
    client.tell(Channel.close());
    client.send(1, SMALL);
    client.expectAnswer(1, NOT_SENT);
    gatekeeper.take(ConnectionRequest.class).reject("not yet");
    accept("").receive(0, LARGE);
    assertThat(client.expectClosed(Kind.CLOSED).succeeded()).isTrue();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aCloseGivesUpAtItsDeadlineAndLaterCommandsAreAnswered(boolean betweenAttempts) {
    dial(NEVER_AGAIN);
    ConnectionRequest request = gatekeeper.take(ConnectionRequest.class);
    if (betweenAttempts) {
      request.reject("no");
      client.take(Disconnected.class);
    }
    assertThat(client.inspect().state()).isEqualTo(ChannelState.INITIALIZING);
    client.send(0, LARGE);
    client.tell(Channel.post(rig.buffers(SMALL), "post"));
    client.tell(Channel.close(Duration.ofMillis(1)));
    assertThat(client.expectClosed(betweenAttempts ? Kind.REJECTED : Kind.TIMED_OUT).undelivered())
        .isOne();
    client.expectAnswer(0, NOT_SENT);
    assertThat(client.take(Returned.class).token()).isEqualTo("post");

    client.send(1, SMALL);
    client.expectAnswer(1, NOT_SENT);
    Inbox<Closed> closer = new Inbox<>(rig);
    client.tell(Channel.close(PATIENCE, closer.ref()));
    assertThat(closer.take(Closed.class).channel()).isEqualTo(client.channel());
  }

  @Test
  void aCloseWithNothingToDeliverDoesNotWaitForTheNextAttempt() {
    dial(NEVER_AGAIN);
    gatekeeper.take(ConnectionRequest.class).reject("no");
    client.take(Disconnected.class);
    client.tell(Channel.close());
    assertThat(client.expectClosed(Kind.CLOSED).succeeded()).isTrue();
  }

  @Test
  void aCloseThatWaitsStillTakesPostsAndCancels() {
    dial("receive-mode = posted");
    End server = accept("receive-mode = offers");
    Send unanswered = client.send(0, LARGE);
    server.take(Offer.class);
    client.tell(Channel.close());
    assertThat(client.inspect().state()).isEqualTo(ChannelState.CLOSING);
    client.tell(Channel.post(rig.buffers(LARGE)));
    server.send(1, LARGE);
    client.receive(1, LARGE);
    client.tell(Channel.cancel(unanswered));
    client.expectAnswer(0, NOT_SENT);
    assertThat(client.expectClosed(Kind.CLOSED).succeeded()).isTrue();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aCloseEndsOnceTheSendThatItWaitedForIsTakenBack(boolean betweenAttempts) {
    dial(NEVER_AGAIN);
    ConnectionRequest request = gatekeeper.take(ConnectionRequest.class);
    if (betweenAttempts) {
      request.reject("no");
      client.take(Disconnected.class);
    }
    Send waiting = client.send(0, LARGE);
    client.tell(Channel.close());
    client.tell(Channel.cancel(waiting));
    assertThat(client.expectClosed(Kind.CLOSED).succeeded()).isTrue();
  }

  @Test
  void aRequestFailsWithItsConnectionAndALaterOneWaitsForTheNext() throws IOException {
    client = rig.end();
    Asker asker = Asker.create(rig.system, client.ref());
    var channel = rig.ferry.keepConnected(relay.endpoint(), asker.handler(), rig.settings(""));
    var cutOff = asker.ask(channel, rig.message(0, SMALL), PATIENCE.multipliedBy(2));
    accept("").receive(0, SMALL);
    relay.cut();
    boolean needsResume = client.take(Disconnected.class).needsResume();
    assertThatThrownBy(() -> Rig.await(cutOff))
        .cause()
        .isInstanceOfSatisfying(
            RequestFailedException.class,
            failure -> assertThat(failure.needsResume()).isEqualTo(needsResume));
    client.tell(Channel.resume());
    var waiting = asker.ask(channel, rig.message(1, SMALL), PATIENCE);
    gatekeeper.take(ConnectionRequest.class).reject("not yet");
    accept("").receive(1, SMALL);
    assertThat(waiting.cancel(false)).isTrue();
  }

  @Test
  void itAbortsWhenItsHandlerStops() {
    Inbox<Channel.Event> handler = new Inbox<>(rig);
    var channel = rig.ferry.keepConnected(relay.endpoint(), handler.ref(), rig.settings(""));
    End server = rig.end();
    gatekeeper.take(ConnectionRequest.class).accept(server.ref());
    handler.first(Established.class);
    handler.stop();
    server.expectClosed(Kind.PEER_LOST);
    Inbox<Closed> closer = new Inbox<>(rig);
    channel.tell(Channel.close(PATIENCE, closer.ref()));
    assertThat(closer.take(Closed.class).reason().kind()).isEqualTo(Kind.LOCAL_FAILURE);
  }

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void everyAnswerIsTrueWhereverTheCutFalls(String provider) throws IOException {
    String allowed = "providers = [" + provider + "]";
    SplittableRandom random = new SplittableRandom(1);
    dial(allowed);
    List<Integer> received = new ArrayList<>();
    int sent = 0;
    for (int round = 0; round < 15; round++) {
      End server = accept(allowed);
      int cutAfter = sent + random.nextInt(40);
      for (int i = 0; i < 40; i++, sent++) {
        long bytes = random.nextBoolean() ? SMALL : random.nextInt(100_000);
        TensorMessage message = TensorMessage.of("" + sent, rig.ferry.allocate(DType.U8, bytes));
        client.tell(Channel.send(message).answerTo(client.ref(), sent));
        if (sent == cutAfter) {
          relay.cut();
        }
      }
      client.take(Disconnected.class);
      client.tell(Channel.resume());
      server.first(Closed.class);
      for (Received each : server.all(Received.class)) {
        received.add(Integer.valueOf(each.message().tensors().keySet().iterator().next()));
        each.message().close();
      }
    }
    client.tell(Channel.close(Duration.ZERO));
    Map<Object, Outcome> outcomes = client.outcomes(sent);
    assertThat(received).isSorted().doesNotHaveDuplicates();
    outcomes.forEach(
        (token, outcome) ->
            assertThat(outcome)
                .as("the answer to %s", token)
                .isIn(UNKNOWN, received.contains((Integer) token) ? DELIVERED : NOT_SENT));
    assertThat(outcomes).containsValue(NOT_SENT);
  }

  private void dial(String overrides) {
    client = rig.end();
    String quick = "reconnect-min-backoff = 1ms, reconnect-max-backoff = 10ms\n";
    var channel =
        rig.ferry.keepConnected(relay.endpoint(), client.ref(), rig.settings(quick + overrides));
    assertThat(client.channel()).isEqualTo(channel);
  }

  /** Accepts the next connection, and waits until both ends have it. */
  private End accept(String overrides) {
    End server = rig.end();
    gatekeeper.take(ConnectionRequest.class).accept(server.ref(), rig.settings(overrides));
    client.take(Established.class);
    server.first(Established.class);
    return server;
  }
}
