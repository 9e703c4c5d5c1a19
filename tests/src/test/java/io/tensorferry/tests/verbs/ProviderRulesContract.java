package io.tensorferry.tests.verbs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.Memory;
import java.lang.ref.Reference;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.LongConsumer;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The half of {@link ProviderContract} about what is refused, and how queue pairs fail. */
abstract class ProviderRulesContract extends ProviderFixture {
  @Test
  void takesTheStatesInOrderAndRefusesEveryOtherTransition() throws Exception {
    open(1, 1);
    Both<QueuePair> both = create(0, 0, false);
    QueuePair pair = both.near();
    both.far().toInit();
    Runnable toReceive = () -> pair.toReadyToReceive(both.far().address());
    Runnable toError = () -> near.loop().run(pair::toError);
    Runnable send = () -> near.loop().run(() -> pair.postSend(1, NOTHING, 0));
    Runnable receive = () -> near.loop().run(() -> pair.postReceive(2, NOTHING));

    refuses(pair, QueuePairState.RESET, toReceive, pair::toReadyToSend, toError, send, receive);
    pair.toInit();
    refuses(pair, QueuePairState.INIT, pair::toInit, pair::toReadyToSend, send);
    toReceive.run();
    refuses(pair, QueuePairState.RTR, pair::toInit, toReceive, send);
    pair.toReadyToSend();
    refuses(pair, QueuePairState.RTS, pair::toInit, toReceive, pair::toReadyToSend);
    toError.run();
    toError.run();
    refuses(pair, QueuePairState.ERR, pair::toInit, toReceive, pair::toReadyToSend);

    near.receive(pair, 3, NOTHING);
    near.await(3);
    assertThat(near.completions()).as("nothing that was refused completes").hasSize(1);
  }

  @Test
  void aReceivePostedInInitIsFilledLater() throws Exception {
    open(1, 1);
    Both<QueuePair> pair = create(0, 0, false);
    TestBuffer target = far.buffer(8);
    pair.near().toInit();
    pair.far().toInit();
    far.receive(pair.far(), 1, target.whole());
    far.pause();
    start(pair.far(), pair.near().address());
    start(pair.near(), pair.far().address());
    resume();

    near.send(pair.near(), 1, near.bufferOf(new byte[] {1, 2, 3}).whole(), 9);

    assertThat(far.await(1)).isEqualTo(Completion.received(1, 3, 9));
    assertThat(target.read(0, 3)).containsExactly(1, 2, 3);
  }

  @Test
  void aFullQueueRefusesAndFreesItsSlotsOnCompletion() throws Exception {
    Both<QueuePair> pair = openPair();
    far.onLoop(() -> fill(pair.far(), id -> pair.far().postReceive(id, NOTHING)));
    near.onLoop(() -> fill(pair.near(), id -> pair.near().postSend(id, NOTHING, 0)));
    near.awaitCount(DEPTH);
    far.awaitCount(DEPTH);

    probe(pair, 1000);

    assertThat(near.completions()).hasSize(DEPTH + 1).noneMatch(Completion::failed);
    assertThat(far.completions()).hasSize(DEPTH + 1).noneMatch(Completion::failed);
  }

  @Test
  void refusesMoreRangesThanThePairWasMadeFor() throws Exception {
    Both<QueuePair> pair = openPair();
    ScatterList list = near.buffer(64).ranges(0, 1, 2, 1, 4, 1, 6, 1, 8, 1);

    refuses(
        pair.near(),
        QueuePairState.RTS,
        () -> near.send(pair.near(), 1, list, 0),
        () -> near.receive(pair.near(), 2, list));
    probe(pair, 3);
  }

  @Test
  void refusesASendAboveTheDevicesLimit() throws Exception {
    Both<QueuePair> pair = openPair();
    int overHalf = near.limits().maxMessageBytes() / 2 + 1;
    Memory untouched = Memory.allocate(overHalf);
    ScatterList list = new ScatterList(2);
    list.add(untouched.address(), overHalf, 0).add(untouched.address(), overHalf, 0);

    refuses(pair.near(), QueuePairState.RTS, () -> near.send(pair.near(), 1, list, 0));
    probe(pair, 2);
    Reference.reachabilityFence(untouched);
  }

  @Test
  void thePeersSmallerMessageLimitApplies() throws Exception {
    int limit = 65536;
    open(1, 1);
    Both<QueuePair> pair = create(0, 0, false);
    pair.near().toInit();
    pair.far().toInit();
    QueuePairAddress real = pair.far().address();
    start(
        pair.near(),
        new QueuePairAddress(
            real.lid(), real.gid(), real.number(), real.psn(), real.mtu(), limit, real.token()));
    start(pair.far(), pair.near().address());
    TestBuffer source = near.buffer(limit + 1);
    far.receive(pair.far(), 1, far.buffer(limit + 1).whole());

    refuses(pair.near(), QueuePairState.RTS, () -> near.send(pair.near(), 1, source.whole(), 0));
    near.send(pair.near(), 2, source.ranges(0, limit), 7);
    assertThat(far.await(1)).isEqualTo(Completion.received(1, limit, 7));
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 10, 100_000})
  void aMessageLongerThanItsReceiveFailsThePairAndWritesNoFurther(int room) throws Exception {
    Both<QueuePair> pair = openPair();
    TestBuffer target = far.buffer(room + 64);
    far.receive(pair.far(), 1, room == 0 ? NOTHING : target.ranges(0, room));
    far.receive(pair.far(), 2, target.whole());
    byte[] message = new byte[room + 1];
    Arrays.fill(message, (byte) 1);

    near.send(pair.near(), 1, near.bufferOf(message).whole(), 0);

    assertThat(far.awaitCount(2))
        .extracting(Completion::status)
        .containsExactly(WorkStatus.TOO_LONG, WorkStatus.FLUSHED);
    assertThat(far.state(pair.far())).isEqualTo(QueuePairState.ERR);
    assertThat(target.read(room, 64)).containsOnly(0);
    near.await(1);
  }

  @Test
  void aSendThatFindsNoReceiveIsNeverSilentlyLost() throws Exception {
    open(1, 1);
    Both<QueuePair> control = create(0, 0, true);
    Both<QueuePair> pair = create(0, 0, false);
    connectAll(List.of(control, pair));
    var outcome = new CompletableFuture<Completion>();
    near.observe(
        done -> {
          if (done.workId() == 1 && done.failed()) {
            outcome.complete(done);
          }
        });
    near.send(pair.near(), 1, near.bufferOf(new byte[] {5}).whole(), 77);
    // Gives the message time to get there first. One that is held may hold the probe up too.
    if (!pair.far().holdsEarlySends()) {
      probe(control, 2);
    }
    far.observe(
        done -> {
          if (done.workId() == 3) {
            outcome.complete(done);
          }
        });

    far.receive(pair.far(), 3, far.buffer(8).whole());

    assertThat(outcome.get(TestLoop.PATIENCE.toSeconds(), TimeUnit.SECONDS))
        .matches(
            done -> done.failed() || done.equals(Completion.received(3, 1, 77)),
            "a failure at either end, or the message");
  }

  @Test
  void toErrorFlushesWhatIsOutstandingAndWhatIsPostedLater() throws Exception {
    QueuePair pair = openPair().near();
    TestBuffer buffer = near.buffer(64);
    near.receive(pair, 1, buffer.whole());
    near.receive(pair, 2, buffer.whole());
    near.onLoop(
        () -> {
          pair.postReceive(3, buffer.whole()); // Never submitted.
          pair.toError();
        });
    near.awaitCount(3);
    near.receive(pair, 4, buffer.whole());
    near.await(4);
    near.send(pair, 5, buffer.whole(), 0);

    assertThat(near.awaitCount(5))
        .allMatch(done -> done.status() == WorkStatus.FLUSHED)
        .extracting(Completion::workId)
        .containsExactly(1L, 2L, 3L, 4L, 5L);
  }

  @Test
  void toErrorFlushesAPairThatNeverConnected() throws Exception {
    open(1, 1);
    QueuePair pair = create(0, 0, false).near();
    pair.toInit();
    near.receive(pair, 1, near.buffer(8).whole());

    near.onLoop(pair::toError);

    assertThat(near.await(1).status()).isEqualTo(WorkStatus.FLUSHED);
  }

  @Test
  void toErrorInMidTransferCompletesEachSendOnceAndSparesTheOtherPair() throws Exception {
    open(1, 1);
    Both<QueuePair> control = create(0, 0, true);
    Both<QueuePair> bulk = create(0, 0, false);
    connectAll(List.of(control, bulk));
    TestBuffer source = near.buffer(512 << 10);
    TestBuffer target = far.buffer(512 << 10);
    far.onLoop(() -> fill(bulk.far(), id -> bulk.far().postReceive(id, target.whole())));

    near.onLoop(
        () -> {
          fill(bulk.near(), id -> bulk.near().postSend(id, source.whole(), 0));
          near.pollOnce();
          bulk.near().toError();
        });
    List<Completion> sends = near.awaitCount(DEPTH);
    far.onLoop(bulk.far()::toError);
    List<Completion> receives = far.awaitCount(DEPTH);
    probe(control, 1000);

    for (List<Completion> queue : List.of(sends, receives)) {
      assertThat(queue).extracting(Completion::workId).isEqualTo(ids(DEPTH));
      assertThat(queue.stream().dropWhile(done -> !done.failed())).allMatch(Completion::failed);
    }
    assertThat(near.completions()).hasSize(DEPTH + 1);
    assertThat(far.completions()).hasSize(DEPTH + 1);
  }

  @Test
  void sendsToAPeerThatIsGoneFailThePair() throws Exception {
    Both<QueuePair> pair = openPair();
    probe(pair, 1);
    near.receive(pair.near(), 2, near.buffer(8).whole());

    far.leave();
    sendUntilFailure(pair.near());

    assertThat(near.await(2).failed()).isTrue();
    assertThat(near.state(pair.near())).isEqualTo(QueuePairState.ERR);
  }

  @Test
  void aFabricClosedWithWorkOutstandingTouchesNoMemoryAndReportsNothing() throws Exception {
    Both<QueuePair> pair = openPair();
    probe(pair, 1000);
    TestBuffer target = far.buffer(4096);
    TestBuffer source = far.buffer(256 << 10);
    near.receive(pair.near(), 1001, near.buffer(256 << 10).whole());
    far.onLoop(() -> fill(pair.far(), id -> pair.far().postReceive(id, target.whole())));
    far.send(pair.far(), 1001, source.whole(), 0);

    far.leave();
    far.leave();
    List<Completion> reported = far.completions();
    sendUntilFailure(pair.near());

    assertThat(target.read()).containsOnly(0);
    assertThat(far.completions()).isEqualTo(reported);
  }

  /** The work ids from 0 up to {@code count}. */
  static List<Long> ids(int count) {
    return LongStream.range(0, count).boxed().toList();
  }

  /** A send may succeed for as long as the provider has not noticed that the peer is gone. */
  private void sendUntilFailure(QueuePair pair) {
    TestBuffer source = near.bufferOf(TestBuffer.randomBytes(4096, 1));
    long deadlineNs = System.nanoTime() + TestLoop.PATIENCE.toNanos();
    long workId = 2000;
    do {
      assertThat(System.nanoTime() - deadlineNs).as("sends still succeed").isNegative();
      near.send(pair, ++workId, source.whole(), 0);
    } while (!near.await(workId).failed());
  }

  private static void fill(QueuePair pair, LongConsumer post) {
    LongStream.range(0, DEPTH).forEach(post);
    assertThatThrownBy(() -> post.accept(DEPTH)).isInstanceOf(VerbsException.class);
    pair.submit();
  }

  private void refuses(QueuePair pair, QueuePairState state, Runnable... calls) {
    for (Runnable call : calls) {
      assertThatThrownBy(call::run, "in %s", state).isInstanceOf(VerbsException.class);
      assertThat(near.state(pair)).isEqualTo(state);
    }
  }
}
