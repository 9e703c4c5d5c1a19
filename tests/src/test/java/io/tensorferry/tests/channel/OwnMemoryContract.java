package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Posted buffers, offers, slices and block lists. */
interface OwnMemoryContract extends OnRig {
  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  default void postedBuffersAreFilledInOrderWhetherTheyComeFirstOrLast(int bytes) {
    Link link = rig().open("", "receive-mode = posted");
    try (Tensor early = rig().ferry.allocate(DType.U8, bytes);
        Tensor late = rig().ferry.allocate(DType.U8, bytes)) {
      link.server().tell(Channel.post(TensorMessage.of("t0", early.share()), "early"));
      link.client().send(0, bytes);
      link.client().send(1, bytes);
      assertThat(link.server().hold(0, bytes).token()).isEqualTo("early");
      link.server().tell(Channel.post(TensorMessage.of("t0", late.share()), "late"));
      assertThat(link.server().hold(1, bytes).token()).isEqualTo("late");

      Patterns.check(early, 0);
      Patterns.check(late, 1);
      assertThat(link.server().inspect().heldBytes()).isZero();
    }
  }

  @Test
  default void suppliedTensorsAreMatchedByName() {
    Link link = rig().open("", "receive-mode = posted");
    link.server()
        .tell(
            Channel.post(
                TensorMessage.builder()
                    .add("t1", rig().ferry.allocate(DType.U8, LARGE))
                    .add("t0", rig().ferry.allocate(DType.U8, SMALL))
                    .build()));
    link.client().send(0, SMALL, LARGE);
    link.server().receive(0, SMALL, LARGE);
  }

  @Test
  default void unusedPostsComeBackWhenTheChannelEnds() {
    Link link = rig().open("", "receive-mode = posted");
    link.server().tell(Channel.post(rig().buffers(LARGE), "unused"));
    link.server().inspect();
    link.client().tell(Channel.close());
    link.server().expectClosed(Kind.PEER_CLOSED);

    assertThat(link.server().all(Returned.class))
        .singleElement()
        .satisfies(
            returned -> {
              assertThat(returned.token()).isEqualTo("unused");
              assertThat(returned.memory().tensor("t0").byteSize()).isEqualTo(LARGE);
            });
  }

  @Test
  default void offersAnsweredInReverseAreDeliveredInOrder() {
    Link link = rig().open("", "receive-mode = offers");
    long[] sizes = {LARGE, SMALL, LARGE + 1, 0, LARGE + 2, SMALL + 1};
    List<Offer> offers = new ArrayList<>();
    for (int i = 0; i < sizes.length; i++) {
      link.client().send(i, sizes[i]);
      offers.add(link.server().take(Offer.class));
    }
    offers.get(5).accept(rig().buffers(sizes[5]), 5);
    offers.get(4).accept(rig().buffers(sizes[4]), 4);
    offers.get(3).acceptIntoPool();
    offers.get(2).decline("no room");
    offers.get(1).acceptIntoPool();
    assertThat(link.client().expectAnswer(2, DECLINED).reason()).isEqualTo("no room");
    assertThat(link.server().all(Received.class)).isEmpty();
    offers.get(0).accept(rig().buffers(sizes[0]), 0);

    assertThat(
            IntStream.of(0, 1, 3, 4, 5).mapToObj(i -> link.server().receive(i, sizes[i]).token()))
        .containsExactly(0, null, null, 4, 5);
    assertThat(link.client().outcomes(5).values()).containsOnly(DELIVERED);
  }

  @Test
  default void anOfferDescribesItsMessage() {
    Link link = rig().open("", "receive-mode = offers");
    link.client()
        .tell(
            Channel.send(
                TensorMessage.builder()
                    .add("keys", rig().ferry.allocate(DType.BF16, 3, 5))
                    .metadata("request", "7")
                    .build()));
    Offer offer = link.server().take(Offer.class);
    assertThat(offer.specs()).isEqualTo(Map.of("keys", TensorSpec.of(DType.BF16, 3, 5)));
    assertThat(offer.metadata()).isEqualTo(Map.of("request", "7"));
    assertThat(offer.byteSize()).isEqualTo(30);

    offer.accept(TensorMessage.of("keys", rig().ferry.allocate(DType.BF16, 3, 5)));
    assertThat(link.server().take(Received.class).message().metadata()).isEqualTo(offer.metadata());
    assertThatThrownBy(offer::acceptIntoPool).hasMessageContaining("answered already");
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  default void anUnansweredOfferIsDeclinedAndLateMemoryComesBack(int bytes) {
    Link link = rig().open("", "receive-mode = offers, offer-timeout = 50ms");
    link.client().send(0, bytes);
    assertThat(link.client().expectAnswer(0, DECLINED).reason()).contains("offer-timeout");

    link.server().take(Offer.class).accept(rig().message(9, bytes), "late");
    Returned returned = link.server().take(Returned.class);
    assertThat(returned.token()).isEqualTo("late");
    Patterns.check(returned.memory(), 9);
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  default void aSliceArrivesInASliceAndLeavesItsNeighboursAlone(int rowBytes) {
    Link link = rig().open("", "receive-mode = posted");
    try (Tensor source = rows(4, rowBytes, 0);
        Tensor target = rows(5, rowBytes, 100)) {
      link.server().tell(Channel.post(TensorMessage.of("rows", target.slice(2, 2))));
      link.client().tell(Channel.send(TensorMessage.of("rows", source.slice(1, 2))));
      link.server().take(Received.class);
      expectRows(target, new int[] {100, 101, 1, 2, 104});
    }
  }

  @ParameterizedTest
  @CsvSource({"16, 1, 1", "1000, 1, 2", "4096, 1, 1", "4096, 4, 1", "5001, 2, 4"})
  default void scatteredBlocksArriveInOtherScatteredBlocks(
      int rowBytes, int sourceBlockRows, int targetBlockRows) {
    Link link = rig().open("", "receive-mode = offers");
    int moved = rig().scaled(4096, 128);
    int[] from = shuffledBlocks(2 * moved / sourceBlockRows, 1);
    int[] to = shuffledBlocks(2 * moved / targetBlockRows, 2);
    try (Tensor source = rows(2 * moved, rowBytes, 0);
        Tensor target = rows(2 * moved, rowBytes, 100_000)) {
      link.client()
          .tell(Channel.send(TensorMessage.of("kv", source.blocks(sourceBlockRows, from))));
      link.server()
          .take(Offer.class)
          .accept(TensorMessage.of("kv", target.blocks(targetBlockRows, to)));
      link.server().take(Received.class);

      int[] expected = IntStream.range(100_000, 100_000 + 2 * moved).toArray();
      for (int row = 0; row < moved; row++) {
        expected[to[row / targetBlockRows] * targetBlockRows + row % targetBlockRows] =
            from[row / sourceBlockRows] * sourceBlockRows + row % sourceBlockRows;
      }
      expectRows(target, expected);
    }
  }

  @Test
  default void aBlockListAtOneEndIsAPlainTensorAtTheOther() {
    Link link = rig().open("receive-mode = posted", "");
    TensorPool pool = rig().ferry.pool();
    link.client()
        .tell(
            Channel.send(
                TensorMessage.of("t0", Patterns.fill(Patterns.scattered(pool, LARGE), 1))));
    link.server().tell(Channel.send(link.server().hold(1, LARGE).message()));
    link.client().tell(Channel.post(TensorMessage.of("t0", Patterns.scattered(pool, LARGE))));
    link.client().receive(1, LARGE);
  }

  /** A random half of the blocks. */
  private static int[] shuffledBlocks(int count, int seed) {
    return new Random(seed).ints(0, count).distinct().limit(count / 2).toArray();
  }

  private Tensor rows(int count, int rowBytes, int firstSeed) {
    Tensor tensor = rig().ferry.allocate(DType.U8, count, rowBytes);
    for (int row = 0; row < count; row++) {
      Patterns.fill(tensor.slice(row, 1), firstSeed + row).close();
    }
    return tensor;
  }

  private static void expectRows(Tensor tensor, int[] seeds) {
    for (int row = 0; row < seeds.length; row++) {
      try (Tensor slice = tensor.slice(row, 1)) {
        Patterns.check(slice, seeds[row]);
      }
    }
  }
}
