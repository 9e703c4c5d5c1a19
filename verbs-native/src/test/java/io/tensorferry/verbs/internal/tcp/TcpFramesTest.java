package io.tensorferry.verbs.internal.tcp;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.management.ThreadMXBean;
import io.tensorferry.verbs.internal.CompletionHandler;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Queue-pair frames on the bootstrap connection, against a bare socket. */
class TcpFramesTest extends TcpFixture {
  private static final int PEER_CONTROL = 71;
  private static final int PEER_BULK = 72;

  private SocketChannel peer;
  private Party party;
  private QueuePair control;
  private QueuePair bulk;

  @BeforeEach
  void connect() throws IOException {
    peer = dial();
    party = greet(peer);
    openFabric();
  }

  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3})
  void fillsScatteredReceivesHoweverTheStreamIsCut(long seed) throws IOException {
    SplittableRandom random = new SplittableRandom(seed);
    List<Memory> targets = new ArrayList<>();
    ByteArrayOutputStream stream = new ByteArrayOutputStream();
    for (int id = 0; id < 60; id++) {
      Memory target = memory(new byte[size(random)]);
      targets.add(target);
      bulk.postReceive(id, scattered(target, random));
      stream.writeBytes(send(bulk, -id, random((int) target.length())));
      stream.writeBytes(message(random(id)));
    }

    byte[] bytes = stream.toByteArray();
    for (int at = 0; at < bytes.length; ) {
      int end = Math.min(bytes.length, at + size(random) / 8 + 1);
      write(peer, Arrays.copyOfRange(bytes, at, end));
      party.poll();
      at = end;
    }

    awaitDone(party, targets.size());
    await(() -> party.messages.size() == targets.size());
    for (int id = 0; id < targets.size(); id++) {
      int length = (int) targets.get(id).length();
      assertThat(party.done.get(id)).isEqualTo(new Party.Done(id, WorkStatus.SUCCESS, length, -id));
      assertThat(Arrays.mismatch(contents(targets.get(id)), random(length))).isEqualTo(-1);
      assertThat(party.messages.get(id)).isEqualTo(random(id));
    }
  }

  @ParameterizedTest
  @CsvSource({"1, 60, 2000000", "2, 60, 30000", "3, 1000, 9000", "4, 1000, 4"})
  void gathersAChainOfSends(long seed, int count, int maxBytes) throws IOException {
    SplittableRandom random = new SplittableRandom(seed);
    int[] lengths = IntStream.range(0, count).map(id -> size(random) % maxBytes + 1).toArray();
    for (int id = 0; id < count; id++) {
      bulk.postSend(id, scattered(memory(random(lengths[id])), random), id);
    }

    bulk.submit();

    for (int id = 0; id < count; id++) {
      assertThat(readFrame(peer)).isEqualTo(frame(SEND, PEER_BULK, id, random(lengths[id])));
    }
    assertThat(awaitDone(party, count))
        .allMatch(done -> done.status() == WorkStatus.SUCCESS)
        .extracting(Party.Done::workId)
        .isEqualTo(LongStream.range(0, count).boxed().toList());
  }

  @Test
  void messagesGoFirstAndControlFramesNextOnceTheCurrentFrameEnds() throws IOException {
    blockOn(memory(random(LARGEST_SEND)));
    bulk.postSend(2, Party.NOTHING, 2);
    bulk.submit();
    control.postSend(3, Party.NOTHING, 3);
    control.submit();
    party.bootstrap.send(random(4));

    assertThat(readFrame(peer)).isEqualTo(frame(SEND, PEER_BULK, 1, random(LARGEST_SEND)));
    assertThat(readFrame(peer)).isEqualTo(frame(MESSAGE, 0, 0, random(4)));
    assertThat(readFrame(peer)).isEqualTo(frame(SEND, PEER_CONTROL, 3, random(0)));
    assertThat(readFrame(peer)).isEqualTo(frame(SEND, PEER_BULK, 2, random(0)));
  }

  @Test
  void neitherAnIdleNorABlockedConnectionSpins() throws IOException {
    assertThat(loop.step(0) + party.poll()).isZero();

    blockOn(memory(random(LARGEST_SEND)));
    await(() -> loop.step(0) + party.poll() == 0);
    assertThat(party.done).isEmpty();

    readFrame(peer);
    awaitDone(party, 1);
    assertThat(loop.step(0) + party.poll()).isZero();
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aSendThatFailsInMidFrameFreesItsMemoryAndSparesTheStream(boolean close) throws IOException {
    Memory source = memory(random(LARGEST_SEND));
    control.postSend(0, Party.NOTHING, 0);
    blockOn(source);

    if (close) {
      party.closeFabric();
    } else {
      bulk.toError();
      assertThat(awaitDone(party, 2))
          .extracting(Party.Done::status)
          .containsExactly(WorkStatus.SUCCESS, WorkStatus.FLUSHED);
    }
    RawMemory.fill(source.address(), source.length(), (byte) 0);
    party.bootstrap.send(random(4));

    assertThat(readFrame(peer)).isEqualTo(frame(SEND, PEER_CONTROL, 0, random(0)));
    assertThat(readFrame(peer)).isEqualTo(frame(SEND, PEER_BULK, 1, random(LARGEST_SEND)));
    assertThat(readFrame(peer)).isEqualTo(frame(MESSAGE, 0, 0, random(4)));
  }

  @Test
  void aSendThatSharesAWriteWithAFailedOneStillCompletes() throws IOException {
    // Together they are one batch, which the socket cannot take whole.
    control.postSend(0, whole(memory(random(500_000))), 0);
    blockOn(memory(random(LARGEST_SEND)));

    control.toError();

    assertThat(readFrame(peer)).isEqualTo(frame(SEND, PEER_CONTROL, 0, random(500_000)));
    assertThat(readFrame(peer)).isEqualTo(frame(SEND, PEER_BULK, 1, random(LARGEST_SEND)));
    assertThat(awaitDone(party, 2))
        .extracting(Party.Done::status)
        .containsExactly(WorkStatus.FLUSHED, WorkStatus.SUCCESS);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aReceiveThatFailsInMidFrameIsLeftAloneAndSparesTheStream(boolean close) throws IOException {
    Memory target = memory(new byte[300_000]);
    byte[] payload = new byte[300_000];
    Arrays.fill(payload, (byte) 1);
    byte[] frame = send(bulk, 0, payload);
    bulk.postReceive(1, whole(target));
    write(peer, Arrays.copyOf(frame, 100_016));
    await(() -> RawMemory.getByte(target.address() + 99_999) == 1);

    if (close) {
      party.closeFabric();
    } else {
      bulk.toError();
    }
    write(peer, Arrays.copyOfRange(frame, 100_016, frame.length), frame, message(random(4)));

    await(() -> party.poll() == 0 && !party.messages.isEmpty());
    assertThat(party.messages).containsExactly(random(4));
    assertThat(Arrays.copyOfRange(contents(target), 100_000, 300_000)).containsOnly(0);
    assertThat(party.done).hasSize(close ? 0 : 1).allMatch(d -> d.status() == WorkStatus.FLUSHED);
  }

  @Test
  void aFrameForAClosedFabricNeverReachesTheNextOne() throws IOException {
    byte[] stale = join(send(control, 1, random(0)), send(bulk, 1, random(0)));
    write(peer, Arrays.copyOf(stale, 5));
    await(() -> loop.step(1) > 0);
    party.closeFabric();
    openFabric();
    control.postReceive(1, Party.NOTHING);
    bulk.postReceive(2, Party.NOTHING);

    write(peer, Arrays.copyOfRange(stale, 5, stale.length), send(bulk, 2, random(0)));

    assertThat(awaitDone(party, 1)).containsExactly(new Party.Done(2, WorkStatus.SUCCESS, 0, 2));
  }

  @Test
  void aPeerThatLeavesInMidFrameFailsOnlyWhatHadNotArrived() throws IOException {
    for (int id = 0; id < 3; id++) {
      bulk.postReceive(id, whole(memory(new byte[100])));
    }
    party.queues.get(0).arm();

    write(peer, send(bulk, 0, random(100)), Arrays.copyOf(send(bulk, 0, random(100)), 115));
    peer.close();

    assertThat(awaitEnd(party).malformed()).isFalse();
    assertThat(party.wakesBeforeEnd).isPositive();
    assertThat(awaitDone(party, 3))
        .extracting(Party.Done::status)
        .containsExactly(WorkStatus.SUCCESS, WorkStatus.PEER_UNREACHABLE, WorkStatus.FLUSHED);
    assertThat(control.state()).isEqualTo(QueuePairState.ERR);
  }

  @ParameterizedTest
  @ValueSource(ints = {64, 50_000})
  void theDataPathAllocatesNothing(int bytes) throws IOException {
    Party other = party(provider.dialled(loop, dial())).open(provider, loop);
    Party sender = accept().open(provider, loop);
    QueuePair in = other.pair(0, 0, false);
    QueuePair out = start(sender.pair(0, 0, false), in.address());
    start(in, out.address());
    ScatterList source = whole(memory(random(bytes)));
    ScatterList target = whole(memory(new byte[bytes]));
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    int[] successes = {0};
    CompletionHandler count =
        (id, status, n, immediate) -> successes[0] += status == WorkStatus.SUCCESS ? 1 : 0;
    int rounds = 2000;
    long before = 0;

    for (int round = -10; round < rounds; round++) {
      before = round == 0 ? threads.getCurrentThreadAllocatedBytes() : before;
      in.postReceive(0, target);
      out.postSend(0, source, 0);
      out.submit();
      for (successes[0] = 0; successes[0] < 2 && out.state() == QueuePairState.RTS; ) {
        sender.queues.get(0).poll(count);
        other.queues.get(0).poll(count);
      }
    }

    // Less than one object for each round; the JVM itself may allocate now and then.
    assertThat(threads.getCurrentThreadAllocatedBytes() - before).isLessThan(16L * rounds);
    assertThat(successes[0]).isEqualTo(2);
  }

  private void openFabric() {
    party.open(provider, loop);
    bulk = start(party.pair(0, 0, false), address(PEER_BULK, new byte[0]));
    control = start(party.pair(0, 0, true), address(PEER_CONTROL, new byte[0]));
  }

  /** Starts a send that the socket cannot take whole. */
  private void blockOn(Memory source) {
    bulk.postSend(1, whole(source), 1);
    bulk.submit();
  }

  /** From 1 byte to 2 MiB, with every order of magnitude as likely. */
  private static int size(SplittableRandom random) {
    return 1 + random.nextInt(1 << random.nextInt(22));
  }

  private static ScatterList scattered(Memory memory, SplittableRandom random) {
    ScatterList list = new ScatterList(128);
    int entries = 1 + random.nextInt(128);
    for (int at = 0, left = (int) memory.length(); left > 0; entries--) {
      int run = entries == 1 ? left : 1 + random.nextInt(Math.max(1, 2 * left / entries));
      list.add(memory.address() + at, run, 0);
      at += run;
      left -= run;
    }
    return list;
  }
}
