package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Stalled;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Back-pressure counts bytes, and cannot deadlock. */
interface BudgetContract extends OnRig {
  /** Holds three large messages and not four. */
  String BUDGET = "budget = " + (3 * LARGE + LARGE / 2);

  @Test
  default void aReceiverThatReleasesNothingStopsTheSenderAndBothReportIt() {
    // With a window too small for a push, no byte moves before the budget allows it.
    Link link =
        rig().open("stall-warning = 200ms", BUDGET + ", stall-warning = 200ms, window = 64KiB");
    for (int i = 0; i < 3; i++) {
      link.client().send(i, LARGE);
      link.client().expectAnswer(i, DELIVERED);
    }
    link.client().send(3, LARGE + 1);
    // A slow machine may also report a stall of the first three.
    Stalled sending =
        Stream.generate(() -> link.client().take(Stalled.class))
            .filter(stall -> stall.heldBytes() == LARGE + 1)
            .findFirst()
            .orElseThrow();
    Stalled receiving = link.server().take(Stalled.class);
    assertThat(sending.isSending()).isTrue();
    assertThat(receiving.isSending()).isFalse();
    assertThat(receiving.heldBytes())
        .isBetween(3L * LARGE, 3L * LARGE + LARGE / 2)
        .isEqualTo(link.server().inspect().heldBytes());
    assertThat(link.server().all(Received.class)).hasSize(3);
    assertThat(link.server().inspect().pairs().get(0).bytesReceived()).isEqualTo(3 * LARGE);

    link.client().send(4, LARGE);
    link.server().receive(0, LARGE);
    link.client().expectAnswer(3, DELIVERED);
    assertThat(link.server().inspect().pairs().get(0).bytesReceived()).isEqualTo(4 * LARGE + 1);
    for (int i = 1; i < 5; i++) {
      link.server().receive(i, i == 3 ? LARGE + 1 : LARGE);
    }
    assertThat(link.server().inspect().heldBytes()).isZero();
  }

  @Test
  default void emptyMessagesCannotFloodAMailbox() {
    Link link = rig().open("", "budget = 16KiB, window = 16KiB, stall-warning = 100ms");
    for (int i = 0; i < 500; i++) {
      link.client().tell(Channel.send(rig().buffers()));
    }
    link.server().take(Stalled.class);
    assertThat(link.server().all(Received.class)).hasSizeBetween(1, 16);
    for (int i = 0; i < 500; i++) {
      link.server().receive(0);
    }
  }

  @Test
  default void bothEndsSendWithFullBudgets() {
    Link link = rig().open(BUDGET, BUDGET);
    for (int i = 0; i < 8; i++) {
      link.client().send(i, LARGE);
      link.server().send(i, LARGE);
    }
    link.client().outcomes(3);
    link.server().outcomes(3);
    // One direction runs to its end, answers and all, while the other is still stopped.
    for (int i = 0; i < 8; i++) {
      link.server().receive(i, LARGE);
    }
    assertThat(link.client().outcomes(5).values()).containsOnly(DELIVERED);
    assertThat(link.client().all(Received.class)).hasSize(3);
    for (int i = 0; i < 8; i++) {
      link.client().receive(i, LARGE);
    }
  }

  @Test
  default void keptWeightsAboveTheBudgetDoNotStopTheNextVersion() {
    Link link = rig().open("", "budget = " + LARGE / 2);
    link.client().send(1, LARGE, LARGE);
    link.client().send(2, LARGE, LARGE);
    TensorMessage first = link.server().hold(1, LARGE, LARGE).message().keep();
    link.server().receive(2, LARGE, LARGE);
    Patterns.check(first, 1);
    assertThat(link.server().inspect().heldBytes()).isZero();
  }

  @Test
  default void aSharedTensorHoldsTheBudgetUntilItIsClosedToo() {
    Link link = rig().open("", "budget = 1");
    link.client().send(0, SMALL, LARGE);
    link.client().expectAnswer(0, DELIVERED);
    TensorMessage message = link.server().take(Received.class).message();
    try (Tensor shared = message.tensor("t1").share()) {
      message.close();
      assertThat(link.server().inspect().heldBytes()).isGreaterThan(LARGE);
      Patterns.check(shared, 1);
    }
    link.expectAlive();
  }

  @Test
  default void aMessageThatThePoolCannotHoldIsDeclined() {
    try (Rig limited =
        new Rig(
            rig().provider,
            Rig.nics(rig().provider, 1) + ", tensorferry.max-native-memory = 16MiB")) {
      End server = limited.end();
      End client = rig().dial(limited.listen(server.ref(), ""), "");
      client.send(0, 17 << 20);
      assertThat(client.expectAnswer(0, DECLINED).reason()).contains("max-native-memory");
      new Link(client, server).expectAlive();
    }
  }

  @Test
  default void oneChannelThatNeverReleasesDoesNotStopTheOthers() {
    try (Rig rig =
        new Rig(
            rig().provider,
            Rig.nics(rig().provider, 1)
                + """
        , tensorferry { shared-budget = 1000000, channel.guaranteed-budget = 1000 }
        """)) {
      Link hoarder = rig.open();
      for (int i = 0; i < 6; i++) {
        hoarder.client().send(i, LARGE);
      }
      hoarder.client().outcomes(3);
      List<Link> others = Stream.generate(rig::open).limit(rig.scaled(99, 2)).toList();
      for (int i = 0; i < 3; i++) {
        for (Link link : others) {
          link.client().send(i, LARGE);
        }
      }
      for (Link link : others) {
        for (int i = 0; i < 3; i++) {
          link.server().receive(i, LARGE);
        }
      }
      assertThat(hoarder.server().all(Received.class)).hasSize(3);
    }
  }
}
