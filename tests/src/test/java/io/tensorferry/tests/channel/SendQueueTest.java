package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.typed.ActorRef;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.direct.TransferFailedException;
import io.tensorferry.tensors.TensorMessage;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** What one channel's sends may hold, so that a slow peer or a hasty sender harms no other. */
class SendQueueTest {
  private static final int MIB = 1 << 20;
  private static final String NEVER_READS = "receive-mode = posted, window = 1";

  @AutoClose private final Rig rig = new Rig("tcp", "tensorferry.max-native-memory = 64m");

  @Test
  void aPeerThatNeverReadsHoldsAnEighthOfTheCap() {
    End server = rig.open("", NEVER_READS).client();
    for (int i = 0; i < 1000; i++) {
      server.tell(Channel.send(rig.buffers(MIB)).answerTo(server.ref(), i));
    }
    Answer first = server.expectAnswer(9, NOT_SENT);
    assertThat(first.needsResume()).isTrue();
    assertThat(first.reason()).contains("max-queued-bytes");
    assertThat(server.inspect().waitingBytes()).isEqualTo(9L * MIB);
    rig.open().expectAlive();
  }

  @Test
  void oneSendOfAnySizeIsTakenBehindASmallOne() {
    Link link = rig.open();
    link.client().send(0, SMALL);
    link.client().send(1, 20 * MIB);
    link.server().receive(0, SMALL);
    link.server().receive(1, 20 * MIB);
  }

  @Test
  void metadataCountsToo() {
    End client = rig.open("max-queued-heap = 1MiB", NEVER_READS).client();
    for (int i = 0; i < 100; i++) {
      TensorMessage record =
          TensorMessage.builder().metadata("record", "r".repeat(32 << 10)).build();
      client.tell(Channel.send(record).answerTo(client.ref(), i));
    }
    Answer first = client.take(Answer.class);
    assertThat(first.reason()).contains("max-queued-heap");
    assertThat((Integer) first.token()).isBetween(16, 17);
  }

  @Test
  void tellsAheadOfTheLoopCountAndTheirAnswersAreBounded() {
    Link link = rig.open("max-queued-sends = 100", "");
    End client = link.client();
    CompletableFuture<Void> held = new CompletableFuture<>();
    CompletableFuture<Void> release = new CompletableFuture<>();
    ActorRef<String> blocker =
        rig.spawn(
            Behaviors.receiveMessage(
                any -> {
                  held.complete(null);
                  Rig.await(release);
                  return Behaviors.stopped();
                }),
            client.first(Established.class).loopProps());
    blocker.tell("hold the loop");
    Rig.await(held);
    for (int i = 0; i < 70_100; i++) {
      client.tell(Channel.send(TensorMessage.of(Map.of())));
    }
    client.flush();
    int answeredMeanwhile = client.all(Answer.class).size();
    release.complete(null);
    assertThat(answeredMeanwhile).isEqualTo(65_536);
    client.tell(Channel.close());
    assertThat(client.expectClosed(Kind.CLOSED).undelivered()).isEqualTo(70_000);
    link.server().expectClosed(Kind.PEER_CLOSED);
    assertThat(link.server().all(Channel.Received.class)).hasSize(100);
  }

  @Test
  void roomComesBackAsSendsLeave() {
    Link link = rig.open("max-queued-sends = 1, max-queued-bytes = 1, max-queued-heap = 1", "");
    for (int i = 0; i < 20; i++) {
      link.client().send(i, i % 2 == 0 ? SMALL : LARGE);
      link.server().receive(i, i % 2 == 0 ? SMALL : LARGE);
      link.client().expectAnswer(i, DELIVERED);
    }
  }

  @Test
  void aRefusedTransferOrRequestSaysThatItNeedsAResume() {
    Endpoint endpoint = rig.listen(rig.end().ref(), NEVER_READS);
    AsyncChannel channel =
        Rig.await(AsyncChannel.connect(rig.system, endpoint, rig.settings("max-queued-bytes = 1")));
    var waiting = channel.send(rig.message(0, LARGE));
    assertThatThrownBy(() -> Rig.await(channel.send(rig.message(1, LARGE)).result()))
        .cause()
        .hasMessageContaining("resume()")
        .isInstanceOfSatisfying(
            TransferFailedException.class, e -> assertThat(e.needsResume()).isTrue());
    assertThatThrownBy(() -> Rig.await(channel.ask(rig.message(2, LARGE), Rig.PATIENCE)))
        .cause()
        .hasMessageContaining("resume()")
        .isInstanceOfSatisfying(
            RequestFailedException.class, e -> assertThat(e.needsResume()).isTrue());
    waiting.cancel();
    assertThatThrownBy(() -> Rig.await(waiting.result()))
        .cause()
        .isInstanceOfSatisfying(
            TransferFailedException.class, e -> assertThat(e.needsResume()).isFalse());
    channel.resume();
    Rig.await(channel.close());
  }

  @Test
  void refusedTransfersAndRequestsDoNotPileUpBehindABusyHandler() {
    Endpoint endpoint = rig.listen(rig.end().ref(), NEVER_READS);
    AsyncChannel channel =
        Rig.await(AsyncChannel.connect(rig.system, endpoint, rig.settings("max-queued-bytes = 1")));
    CompletableFuture<Void> held = new CompletableFuture<>();
    CompletableFuture<Void> release = new CompletableFuture<>();
    var cancelled = channel.send(rig.message(0, LARGE));
    var unused =
        cancelled
            .result()
            .whenComplete(
                (outcome, failure) -> {
                  held.complete(null);
                  Rig.await(release);
                });
    cancelled.cancel();
    Rig.await(held);
    var waiting = channel.send(rig.message(1, LARGE));
    try {
      assertThat(channel.send(rig.message(2, LARGE)).result()).isCompletedExceptionally();
      assertThat(channel.ask(rig.message(3, LARGE), Rig.PATIENCE)).isCompletedExceptionally();
    } finally {
      release.complete(null);
    }
    waiting.cancel();
    channel.resume();
    Rig.await(channel.close());
  }
}
