package io.tensorferry.tests.verbs;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.DeviceLimits;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * What every provider must do, with Soft-RoCE as the judge. This half is about moving messages. A
 * send's completion means only that its memory is free, so arrival is always seen at the receiver.
 */
public abstract class ProviderContract extends ProviderRulesContract {
  @Test
  void describesItsDevicesAndAddresses() throws Exception {
    open(2, 3);
    QueuePair pair = create(1, 2, false).near();
    pair.toInit();

    assertThat(near.devices()).hasSize(2);
    assertThat(far.devices()).hasSize(3).extracting(Device::name).doesNotHaveDuplicates();
    assertThat(near.limits().maxQueueDepth()).isGreaterThanOrEqualTo(DEPTH);
    assertThat(near.limits().maxCompletions()).isGreaterThanOrEqualTo(2 * DEPTH);
    assertThat(near.limits().maxScatter()).isGreaterThanOrEqualTo(SCATTER);
    assertThat(near.limits().lockableBytes()).isPositive();
    assertThat(pair.address().gid()).hasSize(16);
    assertThat(pair.address().token().length).isIn(0, 16);
    assertThat(pair.address().maxMessageBytes()).isEqualTo(near.limits().maxMessageBytes());
  }

  @Test
  void carriesEverySizeInOrderWithItsImmediateAndWorkId() throws Exception {
    int[] sizes = {1, 7, 63, 64, 65, 255, 256, 257, 1024, 4095, 4096, 4097, 65536, 100_001};
    int[] immediates = {0, 1, -1, 0x01020304, Integer.MIN_VALUE};
    Both<QueuePair> pair = openPair();
    List<TestBuffer> targets = new ArrayList<>();
    List<TestBuffer> sources = new ArrayList<>();
    for (int i = 0; i < sizes.length; i++) {
      sources.add(near.bufferOf(TestBuffer.randomBytes(sizes[i], i)));
      targets.add(far.buffer(sizes[i] + 16));
      far.receive(pair.far(), Long.MIN_VALUE + i, targets.get(i).whole());
    }

    near.onLoop(
        () -> {
          for (int i = 0; i < sizes.length; i++) {
            pair.near().postSend(-1 - i, sources.get(i).whole(), immediates[i % immediates.length]);
          }
          pair.near().submit();
        });

    List<Completion> received = far.awaitCount(sizes.length);
    List<Completion> sent = near.awaitCount(sizes.length);
    for (int i = 0; i < sizes.length; i++) {
      assertThat(received.get(i))
          .isEqualTo(
              Completion.received(Long.MIN_VALUE + i, sizes[i], immediates[i % immediates.length]));
      assertThat(targets.get(i).read(0, sizes[i])).isEqualTo(sources.get(i).read());
      assertThat(targets.get(i).read(sizes[i], 16)).containsOnly(0);
      assertThat(sent.get(i).workId()).isEqualTo(-1 - i);
      assertThat(sent.get(i).status()).isEqualTo(WorkStatus.SUCCESS);
    }
  }

  @Test
  void anEmptySendFillsAnEmptyReceiveOrLeavesALargerOneUntouched() throws Exception {
    Both<QueuePair> pair = openPair();
    probe(pair, 1);
    TestBuffer target = far.buffer(4096);
    far.receive(pair.far(), 2, target.whole());

    near.send(pair.near(), 2, NOTHING, 42);

    assertThat(far.await(2)).isEqualTo(Completion.received(2, 0, 42));
    assertThat(target.read()).containsOnly(0);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 100, 20_000})
  void theTwoEndsMayCutAMessageDifferently(int unit) throws Exception {
    Both<QueuePair> pair = openPair();
    TestBuffer source = near.bufferOf(TestBuffer.randomBytes(16 * unit, unit));
    TestBuffer target = far.buffer(16 * unit);
    ScatterList into = target.ranges(12 * unit, 2 * unit, 0, unit, 2 * unit, 9 * unit);
    ScatterList from =
        source.ranges(9 * unit, 5 * unit, 0, unit, 2 * unit, unit, 4 * unit, 3 * unit);

    far.onLoop(
        () -> {
          pair.far().postReceive(1, into);
          into.clear().add(1, 1, 1); // A list may be reused at once.
          pair.far().submit();
        });
    near.onLoop(
        () -> {
          pair.near().postSend(1, from, 0);
          from.clear().add(1, 1, 1);
          pair.near().submit();
        });

    assertThat(far.await(1)).isEqualTo(Completion.received(1, 10 * unit, 0));
    int[] sourceUnits = {9, 10, 11, 12, 13, 0, 2, 4, 5, 6};
    int[] targetUnits = {12, 13, 0, 2, 3, 4, 5, 6, 7, 8};
    byte[] expected = new byte[16 * unit];
    for (int i = 0; i < sourceUnits.length; i++) {
      System.arraycopy(
          source.read(sourceUnits[i] * unit, unit), 0, expected, targetUnits[i] * unit, unit);
    }
    assertThat(target.read()).isEqualTo(expected);
  }

  @Test
  void carriesLargeMessagesInBothDirectionsAtOnce() throws Exception {
    Both<QueuePair> pair = openPair();
    DeviceLimits limits = near.limits();
    int size =
        (int) Math.min(Math.min(8 << 20, limits.maxMessageBytes()), limits.lockableBytes() / 6);
    TestBuffer nearSource = near.bufferOf(TestBuffer.randomBytes(size, 1));
    TestBuffer farSource = far.bufferOf(TestBuffer.randomBytes(size, 2));
    TestBuffer nearTarget = near.buffer(size);
    TestBuffer farTarget = far.buffer(size);
    near.receive(pair.near(), 1, nearTarget.whole());
    far.receive(pair.far(), 1, farTarget.whole());

    near.send(pair.near(), 2, nearSource.whole(), 10);
    far.send(pair.far(), 2, farSource.whole(), 20);

    assertThat(near.await(1)).isEqualTo(Completion.received(1, size, 20));
    assertThat(far.await(1)).isEqualTo(Completion.received(1, size, 10));
    assertThat(Arrays.mismatch(nearTarget.read(), farSource.read())).isEqualTo(-1);
    assertThat(Arrays.mismatch(farTarget.read(), nearSource.read())).isEqualTo(-1);
    assertThat(List.of(near.await(2), far.await(2))).noneMatch(Completion::failed);
  }

  @Test
  void aSendsMemoryIsFreeOnceItCompletes() throws Exception {
    Both<QueuePair> pair = openPair();
    byte[] message = TestBuffer.randomBytes(300_000, 3);
    TestBuffer source = near.bufferOf(message);
    TestBuffer target = far.buffer(message.length);
    far.receive(pair.far(), 1, target.whole());
    near.observe(done -> source.write(new byte[message.length]));

    near.send(pair.near(), 1, source.whole(), 0);

    far.await(1);
    assertThat(Arrays.mismatch(target.read(), message)).isEqualTo(-1);
  }

  @Test
  void aHandlerMayRefillAFullQueueAndAnswerForManyRounds() throws Exception {
    int rounds = 20 * DEPTH;
    Both<QueuePair> pair = openPair();
    echo(near, pair.near(), 2 * rounds);
    echo(far, pair.far(), 2 * rounds);

    near.send(pair.near(), -1, NOTHING, 0);

    assertThat(far.awaitCount(2 * rounds).stream().filter(done -> done.workId() >= 0))
        .containsExactlyElementsOf(
            IntStream.range(0, rounds).mapToObj(i -> Completion.received(i, 0, 2 * i)).toList());
    assertThat(near.awaitCount(2 * rounds)).noneMatch(Completion::failed);
  }

  @Test
  void aHandlerMayFailItsPair() throws Exception {
    Both<QueuePair> pair = openPair();
    for (int id = 0; id < 3; id++) {
      far.receive(pair.far(), id, NOTHING);
    }
    far.observe(done -> pair.far().toError());

    near.send(pair.near(), 0, NOTHING, 0);

    assertThat(far.awaitCount(3))
        .extracting(Completion::status)
        .containsExactly(WorkStatus.SUCCESS, WorkStatus.FLUSHED, WorkStatus.FLUSHED);
  }

  @ParameterizedTest
  @CsvSource({"1, 1", "2, 3", "3, 2"})
  void everyPairOfAMatrixCarriesItsOwnTrafficBothWays(int nearNics, int farNics) throws Exception {
    open(nearNics, farNics);
    List<Both<QueuePair>> pairs = new ArrayList<>();
    for (int i = 0; i < 2 * nearNics * farNics; i++) {
      pairs.add(create(i / 2 / farNics, i / 2 % farNics, i % 2 == 0));
    }
    connectAll(pairs);
    List<Runnable> sends = new ArrayList<>();
    List<Runnable> checks = new ArrayList<>();
    for (int i = 0; i < pairs.size(); i++) {
      var nearSide = new Side(near, i / 2 / farNics, pairs.get(i).near());
      var farSide = new Side(far, i / 2 % farNics, pairs.get(i).far());
      int size = i % 2 == 0 ? 100 + i : 40_000 + i;
      prepare(nearSide, farSide, 2 * i, size, sends, checks);
      prepare(farSide, nearSide, 2 * i + 1, size, sends, checks);
    }

    sends.forEach(Runnable::run);

    checks.forEach(Runnable::run);
  }

  @Test
  void anArmedQueueWakesItsFabricEachTime() throws Exception {
    Both<QueuePair> pair = openPair();
    for (int id = 0; id < 5; id++) {
      far.receive(pair.far(), id, NOTHING);
    }
    for (int id = 0; id < 5; id++) {
      int wakes = far.awaitAsleep();

      near.send(pair.near(), id, NOTHING, 0);

      assertThat(far.await(id).status()).isEqualTo(WorkStatus.SUCCESS);
      assertThat(far.wakes()).isGreaterThan(wakes);
    }
  }

  @Test
  void pollingAloneReceivesWhileTheLoopIsTooBusyToSelect() throws Exception {
    Both<QueuePair> pair = openPair();
    probe(pair, 1);
    far.receive(pair.far(), 2, far.buffer(100_000).whole());
    ScatterList message = near.buffer(100_000).whole();

    far.onLoop(
        () -> {
          near.send(pair.near(), 2, message, 5);
          long deadlineNs = System.nanoTime() + TestLoop.PATIENCE.toNanos();
          while (far.completion(2).isEmpty() && System.nanoTime() - deadlineNs < 0) {
            far.pollOnce();
            Thread.yield();
          }
          assertThat(far.completion(2)).contains(Completion.received(2, 100_000, 5));
        });
  }

  private record Side(End end, int nic, QueuePair pair) {}

  private static void prepare(
      Side from, Side to, int id, int size, List<Runnable> sends, List<Runnable> checks) {
    TestBuffer source = from.end().buffer(from.nic(), size).write(TestBuffer.randomBytes(size, id));
    TestBuffer target = to.end().buffer(to.nic(), size);
    to.end().receive(to.pair(), id, target.whole());
    sends.add(() -> from.end().send(from.pair(), id, source.whole(), id));
    checks.add(
        () -> {
          assertThat(to.end().await(id)).isEqualTo(Completion.received(id, size, id));
          assertThat(target.read()).isEqualTo(source.read());
          assertThat(from.end().await(id).status()).isEqualTo(WorkStatus.SUCCESS);
        });
  }

  /** Keeps the receive queue full, and answers each number below the last with the next. */
  private static void echo(End end, QueuePair pair, int messages) {
    Deque<Integer> unsent = new ArrayDeque<>();
    AtomicInteger freeSendSlots = new AtomicInteger(DEPTH - 1);
    end.observe(
        done -> {
          if (done.workId() < 0) {
            freeSendSlots.incrementAndGet();
          } else if (!done.failed()) {
            pair.postReceive(done.workId() + DEPTH, NOTHING);
            if (done.immediate() + 1 < messages) {
              unsent.add(done.immediate() + 1);
            }
          }
          if (!unsent.isEmpty() && freeSendSlots.get() > 0) {
            freeSendSlots.decrementAndGet();
            pair.postSend(-1, NOTHING, unsent.remove());
          }
          pair.submit();
        });
    ids(DEPTH).forEach(id -> end.receive(pair, id, NOTHING));
  }
}
