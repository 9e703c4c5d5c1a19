package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.actors.Outcome.SENT;
import static io.tensorferry.actors.Outcome.UNKNOWN;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.PATIENCE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Send;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Giving, lending, the five outcomes, deadlines and the queue's limit. */
interface SendingContract extends OnRig {
  @Test
  default void aGivenMessageIsClosedAndFreedWithNoAnswer() {
    Link link = rig().open();
    for (int bytes : new int[] {SMALL, LARGE}) {
      TensorMessage message = rig().message(1, bytes);
      link.client().tell(Channel.send(message));
      assertThat(message.isOpen()).isFalse();
      link.server().receive(1, bytes);
    }
    rig().awaitEmptyPool();
    link.client().tell(Channel.close());
    assertThat(link.client().expectClosed(Kind.CLOSED).succeeded()).isTrue();
    assertThat(link.client().all(Answer.class)).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  default void lentMemoryMayBeOverwrittenOnceItIsAnswered(int bytes) {
    Link link = rig().open();
    try (TensorMessage message = rig().buffers(bytes)) {
      for (int i = 0; i < 10; i++) {
        link.client().tell(Channel.lend(Patterns.fill(message, i), link.client().ref(), i));
        link.client().expectAnswer(i, SENT);
      }
    }
    for (int i = 0; i < 10; i++) {
      link.server().receive(i, bytes);
    }
  }

  @Test
  default void oneMessageIsLentToManyChannelsAndClosedEarly() {
    List<Link> links =
        Stream.generate(() -> rig().open("", "receive-mode = offers"))
            .limit(rig().scaled(8, 3))
            .toList();
    try (TensorMessage message = rig().message(1, LARGE)) {
      links.forEach(link -> link.client().tell(Channel.lend(message, link.client().ref(), "lent")));
    }
    for (Link link : links) {
      // This would land in the lent memory if the close, or an earlier answer, had freed it.
      rig().message(2, LARGE).close();
      link.server().take(Offer.class).acceptIntoPool();
      link.server().receive(1, LARGE);
      link.client().expectAnswer("lent", SENT);
    }
    rig().awaitEmptyPool();
  }

  @Test
  default void deliveredWaitsForTheDeliveryAndSentDoesNot() {
    Link link = rig().open("", "budget = 1");
    link.client().send(0, SMALL);
    link.client().expectAnswer(0, DELIVERED);
    link.client().send(1, SMALL);
    link.client().tell(Channel.send(rig().message(2, SMALL)).answerTo(link.client().ref(), 2));
    link.client().expectAnswer(2, SENT);

    link.server().receive(0, SMALL);
    link.client().expectAnswer(1, DELIVERED);
  }

  @Test
  default void aFailedSendThatNamedNobodyIsReportedToTheHandler() {
    Link link = rig().open("", "receive-mode = offers");
    link.client().tell(Channel.send(rig().message(0, SMALL)));
    link.server().take(Offer.class).decline("not wanted");
    assertThat(link.client().expectAnswer(null, DECLINED).reason()).isEqualTo("not wanted");
  }

  @Test
  default void aFailureLeavesUnknownOnlyWhatThePeerMayHaveWhole() {
    Link link = rig().open("", "receive-mode = offers");
    link.client().send(0, SMALL);
    link.client().send(1, LARGE);
    link.server().take(Offer.class);
    link.server().take(Offer.class);
    // A peer that maps our pool needs no more than to be told of a message.
    boolean mapped = link.client().inspect().handOverProblem().isEmpty();
    link.client().tell(Channel.close(Duration.ofMillis(1)));

    assertThat(link.client().outcomes(2))
        .isEqualTo(Map.of(0, UNKNOWN, 1, mapped ? UNKNOWN : NOT_SENT));
    assertThat(link.client().expectClosed(Kind.TIMED_OUT).undelivered()).isEqualTo(2);
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  default void aSendPastItsDeadlineIsNotSentAndLaterOnesAre(int bytes) {
    Link link = rig().open("", "budget = 1");
    link.client().tell(link.client().confirmed(0, bytes).within(PATIENCE));
    link.client().expectAnswer(0, DELIVERED);
    link.client().tell(link.client().confirmed(1, bytes).within(Duration.ofMillis(50)));
    assertThat(link.client().expectAnswer(1, NOT_SENT).reason()).contains("deadline");
    link.server().receive(0, bytes);
    link.expectAlive();
  }

  @Test
  default void aFullQueueRefusesEverySendUntilTheSenderResumes() {
    Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig());
    End client = rig().dial(rig().listenForRequests(gatekeeper, ""), "max-queued-sends = 2");
    for (int i = 0; i < 3; i++) {
      client.send(i, SMALL);
    }
    assertThat(client.expectAnswer(2, NOT_SENT).reason()).contains("max-queued-sends", "resume");
    End server = rig().end();
    gatekeeper.take(ConnectionRequest.class).accept(server.ref());
    client.expectAnswer(0, DELIVERED);
    client.expectAnswer(1, DELIVERED);

    client.send(3, SMALL);
    client.expectAnswer(3, NOT_SENT);
    client.tell(Channel.resume());
    client.send(4, SMALL);
    for (int seed : new int[] {0, 1, 4}) {
      server.receive(seed, SMALL);
    }
  }

  @Test
  default void aSendToldTwiceIsSentOnce() {
    Link link = rig().open();
    Send send = link.client().tell(Channel.send(rig().message(0, LARGE)));
    link.client().tell(send);
    assertThat(link.client().expectAnswer(null, NOT_SENT).reason()).contains("before");
    link.server().receive(0, LARGE);
    link.expectAlive();
  }
}
