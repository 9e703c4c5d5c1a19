package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.actors.ChannelInfo.NicPair;
import io.tensorferry.actors.Post;
import io.tensorferry.actors.Send;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Either end can cancel one transfer at any stage, and the channel goes on. */
interface CancelContract extends OnRig {
  /** 512 round trips in {@link Rig#TINY_CHUNKS}. */
  int SLOW_BYTES = 1 << 20;

  @Test
  default void theSenderCancelsWhatIsStillQueued() {
    Link link = rig().open("", "receive-mode = offers, window = 1");
    link.client().send(0, SMALL);
    link.client().tell(Channel.cancel(link.client().send(1, LARGE)));
    link.client().expectAnswer(1, NOT_SENT);
    link.server().take(Offer.class).acceptIntoPool();
    link.server().receive(0, SMALL);
    link.client().expectAnswer(0, DELIVERED);
    expectAlive(link);
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  default void theSenderCancelsAnOpenOffer(int bytes) {
    Link link = rig().open("", "receive-mode = offers");
    Send send = link.client().send(0, bytes);
    Offer offer = link.server().take(Offer.class);
    link.client().tell(Channel.cancel(send));
    link.client().expectAnswer(0, NOT_SENT);

    offer.accept(rig().buffers(bytes), "late");
    assertThat(link.server().take(Returned.class).reason()).contains("the sender cancelled");
    expectAlive(link);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  default void eitherEndCancelsMidTransfer(boolean sender) {
    Link link = rig().open(Rig.TINY_CHUNKS, "receive-mode = offers");
    Send send = link.client().sendInChunks(0, SLOW_BYTES);
    Offer offer = link.server().take(Offer.class);
    if (sender) {
      link.client().onceMoving(NicPair::bytesSent, () -> link.client().tell(Channel.cancel(send)));
    } else {
      link.server().onceMoving(NicPair::bytesReceived, offer::cancel);
    }
    offer.accept(rig().buffers(SLOW_BYTES), "cut short");

    Returned returned = link.server().take(Returned.class);
    Patterns.fill(returned.memory(), 9);
    link.client().expectAnswer(0, sender ? NOT_SENT : DECLINED);
    assertThat(link.server().inspect().pairs().get(0).bytesReceived())
        .isBetween(1L, SLOW_BYTES - 1L);
    expectAlive(link);
    Patterns.check(returned.memory(), 9);
    assertThat(link.server().all(Returned.class))
        .extracting(Returned::token)
        .containsExactly("cut short");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  default void eitherEndCancelsAWholeMessageThatWaitsForAnEarlierOne(boolean sender) {
    Link link = rig().open("", "receive-mode = offers");
    link.client().send(0, SMALL);
    Send send = link.client().send(1, LARGE);
    Offer earlier = link.server().take(Offer.class);
    Offer offer = link.server().take(Offer.class);
    offer.accept(rig().buffers(LARGE), "whole");
    Rig.awaitTrue(
        () -> "the bytes did not arrive",
        () -> link.server().inspect().pairs().get(0).bytesReceived() == LARGE);
    if (sender) {
      link.client().tell(Channel.cancel(send));
    } else {
      offer.cancel();
    }

    link.client().expectAnswer(1, sender ? NOT_SENT : DECLINED);
    assertThat(link.server().take(Returned.class).token()).isEqualTo("whole");
    earlier.acceptIntoPool();
    link.server().receive(0, SMALL);
    link.client().expectAnswer(0, DELIVERED);
    expectAlive(link);
  }

  @Test
  default void aCancelAfterTheDeliveryDoesNothing() {
    Link link = rig().open("", "receive-mode = offers");
    Send send = link.client().send(0, LARGE);
    Offer offer = link.server().take(Offer.class);
    offer.accept(rig().buffers(LARGE));
    Received received = link.server().hold(0, LARGE);
    offer.cancel();
    link.client().tell(Channel.cancel(send));

    link.client().expectAnswer(0, DELIVERED);
    expectAlive(link);
    Patterns.check(received.message(), 0);
    assertThat(link.server().all(Returned.class)).isEmpty();
  }

  @Test
  default void theReceiverCancelsAnOfferThatItHasNotAnswered() {
    Link link = rig().open("", "receive-mode = offers");
    link.client().send(0, LARGE);
    link.server().take(Offer.class).cancel();
    link.client().expectAnswer(0, DECLINED);
    expectAlive(link);
  }

  @Test
  default void theReceiverTakesBackPostsThatAreUnusedOrFilling() {
    Link link = rig().open(Rig.TINY_CHUNKS, "receive-mode = posted");
    Post unused = link.server().tell(Channel.post(rig().buffers(SMALL), "unused"));
    Post filling = link.server().tell(Channel.post(rig().buffers(SLOW_BYTES), "filling"));
    link.server().tell(Channel.post(rig().buffers(LARGE)));
    link.server().tell(Channel.cancel(unused));
    link.server().tell(Channel.cancel(unused));
    link.server()
        .onceMoving(NicPair::bytesReceived, () -> link.server().tell(Channel.cancel(filling)));
    link.client().sendInChunks(0, SLOW_BYTES);

    link.client().expectAnswer(0, DECLINED);
    link.expectAlive();
    assertThat(link.server().all(Returned.class))
        .extracting(Returned::token)
        .containsExactly("unused", "filling");
  }

  private static void expectAlive(Link link) {
    link.client().send(-1, 20_000);
    link.server().take(Offer.class).acceptIntoPool();
    link.server().receive(-1, 20_000);
    link.client().expectAnswer(-1, DELIVERED);
  }
}
