package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.actors.Outcome.SENT;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.PATIENCE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A close says whether all arrived, and every command is answered however it races the close. */
interface ClosingContract extends OnRig {
  @Test
  default void aCloseWaitsForTheHandshakeAndForEveryEarlierSend() {
    End server = rig().end();
    End client = rig().dial(rig().listen(server.ref(), "budget = 1"), "");
    long[] sizes = {LARGE, SMALL, LARGE, SMALL};
    for (int i = 0; i < sizes.length; i++) {
      client.tell(Channel.send(rig().message(i, sizes[i])));
    }
    Inbox<Closed> closer = new Inbox<>(rig());
    client.tell(Channel.close(PATIENCE, closer.ref()));
    client.send(9, SMALL);
    client.expectAnswer(9, NOT_SENT);
    for (int i = 0; i < sizes.length - 1; i++) {
      Received received = server.hold(i, sizes[i]);
      client.inspect();
      assertThat(client.all(Closed.class)).isEmpty();
      received.message().close();
    }
    assertThat(closer.take(Closed.class).succeeded()).isTrue();
    server.expectClosed(Kind.PEER_CLOSED);
    server.receive(3, SMALL);
  }

  @Test
  default void aCloseFailsIfAMessageThatWasSentIsNotDelivered() {
    Link link = rig().open("", "budget = 1");
    link.client().send(0, SMALL);
    link.client().expectAnswer(0, DELIVERED);
    link.client().tell(Channel.send(rig().message(1, SMALL)).answerTo(link.client().ref(), 1));
    link.client().expectAnswer(1, SENT);
    link.client().tell(Channel.close(Duration.ofMillis(50)));

    Closed closed = link.client().expectClosed(Kind.TIMED_OUT);
    assertThat(closed.succeeded()).isFalse();
    assertThat(closed.undelivered()).isEqualTo(1);
    link.server().expectClosed(Kind.PEER_LOST);
  }

  @Test
  default void aCloseFailsIfAMessageWasDeclined() {
    Link link = rig().open("", "receive-mode = offers");
    link.client().tell(Channel.send(rig().message(0, SMALL)));
    link.client().tell(Channel.close());
    link.server().take(Offer.class).decline("no");
    assertThat(link.client().expectClosed(Kind.CLOSED).succeeded()).isFalse();
  }

  @Test
  default void whatThePeersCloseCutsOffIsKnownNotToHaveArrived() {
    Link link = rig().open("", "receive-mode = offers");
    link.client().send(0, SMALL);
    link.client().send(1, LARGE);
    link.server().take(Offer.class);
    link.server().take(Offer.class).accept(rig().buffers(LARGE), "cut off");
    link.server().tell(Channel.close());

    assertThat(link.client().outcomes(2)).isEqualTo(Map.of(0, NOT_SENT, 1, NOT_SENT));
    assertThat(link.client().expectClosed(Kind.PEER_CLOSED).succeeded()).isFalse();
    assertThat(link.server().expectClosed(Kind.CLOSED).succeeded()).isTrue();
    assertThat(link.server().take(Returned.class).token()).isEqualTo("cut off");
  }

  @Test
  default void aCloseFailsIfASendBeforeItFoundThePeerGone() {
    Link link = rig().open();
    link.server().tell(Channel.close());
    assertThat(link.client().expectClosed(Kind.PEER_CLOSED).succeeded()).isTrue();
    link.client().send(0, SMALL);
    link.client().expectAnswer(0, NOT_SENT);
    Inbox<Closed> closer = new Inbox<>(rig());
    link.client().tell(Channel.close(PATIENCE, closer.ref()));
    assertThat(closer.take(Closed.class).undelivered()).isEqualTo(1);
  }

  @Test
  default void bothEndsCloseAtOnce() {
    for (int round = 0; round < rig().scaled(30, 2); round++) {
      Link link = rig().open();
      link.client().tell(Channel.close());
      link.server().tell(Channel.close());
      assertThat(List.of(link.client().first(Closed.class), link.server().first(Closed.class)))
          .allMatch(Closed::succeeded);
    }
  }

  @Test
  default void aStoppedChannelAnswersEveryCommand() {
    Link link = rig().open("", "receive-mode = offers");
    End server = link.server();
    link.client().send(0, LARGE);
    Offer offer = server.take(Offer.class);
    CompletableFuture<Void> stopped = new CompletableFuture<>();
    rig()
        .spawn(
            Behaviors.<String>setup(
                context -> {
                  context.watchWith(server.channel(), "stopped");
                  return Behaviors.receiveMessage(
                      message -> Behaviors.stopped(() -> stopped.complete(null)));
                }),
            Props.empty());
    server.tell(Channel.close());
    Rig.await(stopped);

    server.tell(Channel.cancel(server.send(1, LARGE)));
    server.expectAnswer(1, NOT_SENT);
    server.tell(Channel.send(rig().message(2, SMALL)));
    server.expectAnswer(null, NOT_SENT);
    server.tell(Channel.post(rig().buffers(SMALL), "post"));
    assertThat(server.take(Returned.class).token()).isEqualTo("post");
    offer.accept(rig().buffers(LARGE), "offer");
    assertThat(server.take(Returned.class).token()).isEqualTo("offer");
    Inbox<Closed> closer = new Inbox<>(rig());
    server.tell(Channel.close(PATIENCE, closer.ref()));
    assertThat(closer.take(Closed.class).reason().kind()).isEqualTo(Kind.CLOSED);
    assertThat(server.inspect().state()).isEqualTo(ChannelState.CLOSING);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  default void sendsThatRaceACloseEachGetOneAnswer(boolean senderCloses) {
    int count = rig().scaled(100_000, 2000);
    int threads = 4;
    Link link = rig().open();
    End closer = senderCloses ? link.client() : link.server();
    link.expectAlive();
    try (TensorMessage message = rig().message(0, 8)) {
      Rig.await(
          CompletableFuture.allOf(
              IntStream.range(0, threads)
                  .mapToObj(
                      thread ->
                          CompletableFuture.runAsync(
                              () -> {
                                for (int token = thread; token < count; token += threads) {
                                  link.client()
                                      .tell(
                                          Channel.lend(message, link.client().ref(), token)
                                              .confirmDelivery());
                                  if (token == count / 8) {
                                    closer.tell(Channel.close());
                                  }
                                }
                              },
                              task -> new Thread(task).start()))
                  .toArray(CompletableFuture<?>[]::new)));
    }
    link.client().first(Closed.class);
    link.server().first(Closed.class);
    List<Answer> answers = new ArrayList<>();
    while (answers.size() < count) {
      if (link.client().take(Event.class) instanceof Answer answer) {
        answers.add(answer);
      }
    }
    assertThat(answers.stream().mapToInt(answer -> (Integer) answer.token()).sorted().toArray())
        .isEqualTo(IntStream.range(0, count).toArray());
    assertThat(answers.stream().map(Answer::outcome).distinct()).isSubsetOf(DELIVERED, NOT_SENT);
    assertThat(answers.stream().filter(Answer::succeeded).count())
        .isEqualTo(link.server().all(Received.class).size() - 1);
  }
}
