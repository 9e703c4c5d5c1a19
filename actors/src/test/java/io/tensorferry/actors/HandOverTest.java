package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.entry;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.verbs.internal.DeviceLimits;
import io.tensorferry.verbs.internal.shm.OwnSlabs;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Which tensors are handed over and which are copied, over real slabs and on virtual time. */
class HandOverTest {
  /** Exactly one block. */
  private static final int BYTES = 128 << 10;

  private final SimPair pair = new SimPair(5);
  private final SimEnd sender = pair.dialler;
  private final SimEnd receiver = pair.listener;
  private final SplittableRandom random = new SplittableRandom(1);

  @BeforeEach
  void share() {
    assumeTrue(OwnSlabs.areShared(), "needs memfds");
    pair.sharePools();
  }

  @AfterEach
  void nothingIsHeld() {
    if (sender.state() != null) {
      receiver.tell(Channel.close());
      pair.awaitEnd();
      assertThat(receiver.closed().succeeded()).as("%s", receiver.closed()).isTrue();
    }
  }

  @Test
  void aGivenBlockIsTheReceiversToWriteAndTheSendersAgainOnlyOnceItIsClosed() {
    pair.establish();
    Tensor given = noise(BYTES);
    long address = given.address();
    ByteBuffer stale = given.bytes();
    TensorMessage received = give(given);
    expectCounts(BYTES, Map.of());

    received.tensor("t0").bytes().putLong(8, 42);
    assertThat(stale.getLong(8)).isEqualTo(42);
    assertThat(sender.pool.bytesInUse()).isZero();
    assertThat(receiver.pool.bytesInUse()).isEqualTo(BYTES);
    assertThat(nextBlocks()).doesNotContain(address);
    received.close();
    settle();
    assertThat(nextBlocks()).contains(address);
  }

  @Test
  void aBlockThatIsHeldWhenTheChannelEndsIsNeverReusedAndOutlivesItsPool() {
    pair.establish();
    Tensor given = noise(BYTES);
    long address = given.address();
    try (Tensor kept = give(given).tensor("t0").share()) {
      byte[] bytes = bytesOf(kept);
      sender.tell(Channel.close());
      settle();
      assertThat(nextBlocks()).doesNotContain(address);
      sender.allocator.close();
      assertThat(sender.allocator.bytesReserved()).isZero();
      assertThat(bytesOf(kept)).isEqualTo(bytes);
    }
  }

  @Test
  void aSealedTensorIsSharedReadOnlyAndReusedOnlyAfterItsLastHolder() {
    pair.establish();
    Tensor sealed = noise(BYTES).seal();
    long address = sealed.address();
    TensorMessage first = give(sealed.share());
    TensorMessage second = give(sealed);
    expectCounts(2 * BYTES, Map.of());
    assertThat(first.tensor("t0").isWritable()).isFalse();
    assertThat(first.tensor("t0").bytes().isReadOnly()).isTrue();
    assertThat(first.tensor("t0").address()).isEqualTo(second.tensor("t0").address());

    first.close();
    settle();
    assertThat(nextBlocks()).doesNotContain(address);
    second.close();
    settle();
    assertThat(nextBlocks()).contains(address);
  }

  @Test
  void aTensorThatTheSenderCanStillWriteIsCopiedFromWhereItLies() {
    pair.establish();
    try (Tensor own = noise(BYTES)) {
      Tensor received = give(own.share()).tensor("t0");
      byte[] bytes = bytesOf(received);
      own.bytes().put(new byte[BYTES]);
      assertThat(bytesOf(received)).isEqualTo(bytes);
    }
    expectCounts(0, Map.of(CopyReason.LENT, BYTES));
    assertThat(peerMemory().copiedBytes).isEqualTo(BYTES);
  }

  @Test
  void smallAndForeignMemoryIsCopied() {
    pair.establish();
    give(noise(100));
    give(noise(4096), noise(4096), noise(4096), noise(4096));
    give(Tensor.wrap(ByteBuffer.allocateDirect(BYTES), DType.U8, BYTES).seal());
    try (TensorPool other = TensorPool.create()) {
      give(other.allocate(DType.U8, BYTES));
    }
    expectCounts(0, Map.of(CopyReason.SMALL, 100 + 4 * 4096, CopyReason.NOT_IN_POOL, 2 * BYTES));
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void theReceiversOwnMemoryGetsOneCopyAndTheBlockGoesStraightBack(boolean sealed) {
    receiver.configure("receive-mode = posted");
    pair.establish();
    receiver.tell(Channel.post(TensorMessage.of("t0", receiver.pool.allocate(DType.U8, BYTES))));
    Tensor given = noise(BYTES);
    long address = given.address();
    assertThat(give(sealed ? given.seal() : given).tensor("t0").isWritable()).isTrue();
    expectCounts(0, Map.of(CopyReason.RECEIVERS_MEMORY, BYTES));
    assertThat(peerMemory().copiedBytes).isEqualTo(BYTES);
    assertThat(nextBlocks()).contains(address);
  }

  @Test
  void aReceiverThatIsShortOfDescriptorsGetsChunksUntilItHasSome() {
    pair.establish();
    peerMemory().runsOut = () -> true;
    give(noise(BYTES));
    peerMemory().runsOut = () -> false;
    give(noise(BYTES));
    expectCounts(BYTES, Map.of(CopyReason.LIMIT, BYTES));
    assertThat(sender.info().handOverProblem()).isEmpty();
  }

  @Test
  void aReceiverThatMayNotMapSaysWhyAndIsOfferedNoMore() {
    pair.establish();
    peerMemory().isForbidden = () -> true;
    give(noise(BYTES));
    SimFrames.watch(sender, SimFrames.PLACES, places -> assertThat(places).isNull());
    give(noise(BYTES));
    expectCounts(0, Map.of(CopyReason.NOT_SHARED, 2 * BYTES));
    assertThat(sender.info().handOverProblem())
        .contains("at the peer, the simulated system forbids it");
  }

  @Test
  void checksumsRuleItOut() {
    receiver.configure("checksums = on");
    pair.establish();
    give(noise(BYTES));
    expectCounts(0, Map.of(CopyReason.NOT_SHARED, BYTES));
    assertThat(sender.info().handOverProblem().orElseThrow()).contains("checksums");
  }

  @Test
  void smallEmptyAndForeignTensorsDoNotStopALargeOneBesideThem() {
    pair.establish();
    Tensor wrapped = Tensor.wrap(ByteBuffer.allocateDirect(5000), DType.U8, 5000);
    TensorMessage received =
        give(
            noise(0),
            noise(3),
            sender.pool.copyOf(new double[] {1, 2}),
            noise(BYTES),
            noise(0),
            wrapped,
            noise(7).seal(),
            noise(0));
    expectCounts(BYTES, Map.of(CopyReason.NOT_IN_POOL, 3 + 16 + 5000 + 7));
    assertThat(peerMemory().holds(received.tensor("t3"))).isTrue();
    assertThat(received.tensor("t2").address() % Double.BYTES).isZero();
    assertThat(received.tensor("t5").isWritable()).isTrue();
  }

  @Test
  void givenAndSealedTensorsKeepTheirKindsInOneMessage() {
    pair.establish();
    TensorMessage received = give(noise(BYTES), noise(BYTES).seal(), noise(BYTES));
    expectCounts(3 * BYTES, Map.of());
    assertThat(received.tensors().values())
        .extracting(Tensor::isWritable)
        .containsExactly(true, false, true);
  }

  @Test
  void tensorsThatOverlapArriveApartUnlessTheyAreTied() {
    pair.establish();
    Tensor whole = noise(BYTES);
    TensorMessage apart = give(whole, whole.slice(0, BYTES / 2));
    byte[] bytes = bytesOf(apart.tensor("t1"));
    apart.tensor("t0").bytes().put(new byte[BYTES]);
    assertThat(bytesOf(apart.tensor("t1"))).isEqualTo(bytes);

    Tensor twice = noise(BYTES);
    TensorMessage tied = give(twice, twice.share());
    assertThat(tied.tensor("t0").address()).isEqualTo(tied.tensor("t1").address());
    expectCounts(BYTES, Map.of(CopyReason.LENT, BYTES + BYTES / 2));
  }

  @Test
  void aTieIsFoundAmongManyTensorsThatLieOutOfOrder() {
    pair.establish();
    Tensor[] tensors = new Tensor[101];
    try (Tensor whole = noise(BYTES)) {
      for (int i = 0; i < 100; i++) {
        tensors[i] = whole.slice((i < 50 ? i : 149 - i) * 1024L, 1024);
      }
    }
    tensors[100] = tensors[70].share();

    TensorMessage received = give(tensors);

    assertThat(received.tensors().values().stream().map(Tensor::address).distinct()).hasSize(100);
    assertThat(received.tensor("t100").address()).isEqualTo(received.tensor("t70").address());
  }

  @Test
  void aSliceIsHandedOverIfItIsMostOfItsBlockWholeAndAligned() {
    pair.establish();
    give(part(whole -> whole.slice(BYTES / 4, BYTES / 2)));
    try (Tensor whole = noise(BYTES)) {
      Tensor[] halves = {whole.slice(BYTES / 2, BYTES / 2), whole.slice(0, BYTES / 2)};
      whole.close();
      give(halves);
    }
    expectCounts(BYTES / 2 + BYTES, Map.of());

    give(part(whole -> whole.slice(0, BYTES / 4)));
    give(part(whole -> whole.slice(1, BYTES - 1)));
    give(part(whole -> whole.blocks(BYTES / 4, 3, 0, 2)));
    expectCounts(BYTES / 2 + BYTES, Map.of(CopyReason.LENT, 2 * BYTES - 1));
  }

  @Test
  void aTensorThatIsKeptHoldsBackItsWholeMessageButNothingElse() {
    receiver.configure("budget = " + 3 * BYTES);
    pair.establish();
    TensorMessage first = give(noise(BYTES), noise(BYTES).seal());
    assertThat(receiver.info().heldBytes()).isGreaterThan(2 * BYTES);
    sender.send(TensorMessage.of("t0", noise(BYTES)), "waits");
    settle();
    assertThat(receiver.info().isWaitingForMemory()).isTrue();

    first.keep();
    settle();
    assertThat(receiver.events(Channel.Received.class)).hasSize(2);
    receiver.events(Channel.Received.class).get(1).message().close();
    assertThat(receiver.info().heldBytes()).isZero();
    expectCounts(3 * BYTES, Map.of());
  }

  @Test
  void placesThatSpanFramesArriveWholeAfterOthersThatWereCancelledHalfWay() {
    // Frames of 2 KiB, and no credit for more than a few.
    sender.provider().limits = new DeviceLimits(1024, 32_767, 4, 2048, Long.MAX_VALUE);
    pair.world.ends.forEach(end -> end.configure("control-depth = 4"));
    pair.establish();
    settle();
    List<Integer> records = new ArrayList<>();
    SimFrames.watch(sender, SimFrames.PLACES, places -> records.add(places.remaining() / 32));
    Send cancelled = sender.send(message(many(600)), "cancelled");
    pair.world.runUntil(() -> !records.isEmpty());
    sender.tell(Channel.cancel(cancelled));
    settle();
    assertThat(sender.outcomes()).containsExactly(Outcome.NOT_SENT);
    assertThat(records.stream().mapToInt(count -> count).sum()).isBetween(1, 599);

    give(Tensor.wrap(ByteBuffer.allocateDirect(BYTES), DType.U8, BYTES));
    records.clear();
    give(many(600));
    assertThat(records).hasSizeGreaterThan(5);
    expectCounts(600 * 5120, Map.of(CopyReason.NOT_IN_POOL, BYTES));
  }

  @Test
  void anEndlessEchoIsCopiedNowAndThenSoThatNothingPilesUp() {
    pair.establish();
    int[] hops = {0};
    int[] returns = {0};
    int[] mostUnreturned = {0};
    for (SimEnd end : pair.world.ends) {
      SimFrames.watch(end, SimFrames.RETURN, body -> returns[0]++);
      end.onEvent =
          event -> {
            if (event instanceof Channel.Received received && ++hops[0] < 1500) {
              mostUnreturned[0] = Math.max(mostUnreturned[0], hops[0] - returns[0]);
              end.tell(Channel.send(received.message()));
            }
          };
    }
    sender.tell(Channel.send(Patterns.message(sender.pool, 7, BYTES)));
    pair.world.runUntil(() -> hops[0] == 1500);

    List<Channel.Received> back = sender.events(Channel.Received.class);
    assertThat(Patterns.check(back.get(back.size() - 1).message())).isEqualTo(7);
    assertThat(mostUnreturned[0]).isLessThan(600);
    assertThat(sender.info().bytesHandedOver()).isGreaterThan(740L * BYTES);
    assertThat(sender.allocator.bytesReserved()).isLessThanOrEqualTo(4 << 20);
  }

  @Test
  void aCopyStopsHalfWayAndTheNextStartsAtItsOwnBeginning() {
    int bytes = 8 << 20;
    receiver.configure("receive-mode = posted");
    pair.establish();
    Post post = Channel.post(TensorMessage.of("t0", receiver.pool.allocate(DType.U8, bytes)));
    receiver.tell(post);
    sender.send(message(noise(bytes)), "stopped");
    pair.world.runUntil(() -> peerMemory().copiedBytes > 0);
    receiver.tell(Channel.cancel(post));
    settle();
    assertThat(sender.outcomes()).containsExactly(Outcome.DECLINED);
    assertThat(peerMemory().copiedBytes).isLessThan(bytes);
    assertThat(receiver.events(Channel.Returned.class)).hasSize(1);

    receiver.tell(Channel.post(TensorMessage.of("t0", receiver.pool.allocate(DType.U8, BYTES))));
    give(noise(BYTES));
  }

  @Test
  void aPeerThatKeepsVeryManyMessagesGetsCopiesUntilItClosesOne() {
    int most = 1 << 16;
    int[] kept = {0};
    receiver.onEvent =
        event -> {
          if (event instanceof Channel.Received received) {
            received.message().keep();
            kept[0]++;
          }
        };
    pair.establish();
    try (Tensor sealed = noise(BYTES).seal()) {
      while (kept[0] < most) {
        int goal = kept[0] + 64;
        for (int i = 0; i < 64; i++) {
          sender.tell(Channel.send(message(sealed.share())));
        }
        pair.world.runUntil(() -> kept[0] == goal);
      }
      give(sealed.share());
      receiver.events(Channel.Received.class).get(0).message().close();
      settle();
      give(sealed.share());
    }
    expectCounts((most + 1L) * BYTES, Map.of(CopyReason.LIMIT, BYTES));
  }

  /** Gives tensors away, and checks their bytes at the receiver. */
  private TensorMessage give(Tensor... tensors) {
    List<byte[]> sent = Arrays.stream(tensors).map(HandOverTest::bytesOf).toList();
    int before = receiver.events(Channel.Received.class).size();
    sender.send(message(tensors), before);
    settle();
    assertThat(sender.outcomes()).last().isEqualTo(Outcome.DELIVERED);
    TensorMessage received = receiver.events(Channel.Received.class).get(before).message();
    assertThat(received.tensors().values().stream().map(HandOverTest::bytesOf).toArray())
        .isEqualTo(sent.toArray());
    return received;
  }

  private void expectCounts(long handedOver, Map<CopyReason, Integer> copied) {
    ChannelInfo info = sender.info();
    assertThat(info.bytesCopied().entrySet())
        .containsExactlyInAnyOrderElementsOf(
            copied.entrySet().stream()
                .map(each -> entry(each.getKey(), (long) each.getValue()))
                .toList());
    assertThat(info.bytesHandedOver()).isEqualTo(handedOver);
    assertThat(info.bytesSent())
        .isEqualTo(handedOver + copied.values().stream().mapToLong(bytes -> bytes).sum());
  }

  /** The addresses of as many of the sender's blocks as two slabs have. */
  private List<Long> nextBlocks() {
    List<Tensor> blocks = new ArrayList<>();
    for (int i = 0; i < 16; i++) {
      blocks.add(sender.pool.allocate(DType.U8, BYTES));
    }
    List<Long> addresses = blocks.stream().map(Tensor::address).toList();
    blocks.forEach(Tensor::close);
    return addresses;
  }

  private void settle() {
    pair.world.runFor(Duration.ofSeconds(1));
  }

  private SimPeerMemory peerMemory() {
    return receiver.provider().peerMemory;
  }

  private Tensor noise(int bytes) {
    byte[] values = new byte[bytes];
    random.nextBytes(values);
    return sender.pool.copyOf(values, bytes);
  }

  private Tensor[] many(int count) {
    Tensor[] tensors = new Tensor[count];
    Arrays.setAll(tensors, i -> noise(5120));
    return tensors;
  }

  /** The only handle to a part of a block. */
  private Tensor part(UnaryOperator<Tensor> cut) {
    try (Tensor whole = noise(BYTES)) {
      return cut.apply(whole);
    }
  }

  private static TensorMessage message(Tensor... tensors) {
    TensorMessage.Builder message = TensorMessage.builder();
    for (int i = 0; i < tensors.length; i++) {
      message.add("t" + i, tensors[i]);
    }
    return message.build();
  }

  // In pieces that cross no block of a scattered tensor.
  private static byte[] bytesOf(Tensor tensor) {
    byte[] bytes = new byte[(int) tensor.byteSize()];
    for (int from = 0; from < bytes.length; from += BYTES / 4) {
      int length = Math.min(BYTES / 4, bytes.length - from);
      tensor.bytes(from, length).get(bytes, from, length);
    }
    return bytes;
  }
}
