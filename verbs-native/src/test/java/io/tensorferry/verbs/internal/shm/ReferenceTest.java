package io.tensorferry.verbs.internal.shm;

import static io.tensorferry.verbs.internal.WorkStatus.FLUSHED;
import static io.tensorferry.verbs.internal.WorkStatus.NO_RECEIVE;
import static io.tensorferry.verbs.internal.WorkStatus.PEER_ERROR;
import static io.tensorferry.verbs.internal.WorkStatus.PEER_UNREACHABLE;
import static io.tensorferry.verbs.internal.WorkStatus.SUCCESS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.SecureRandom;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Sends that the peer copies straight from the arena, and the ring's idle memory. */
class ReferenceTest extends ShmFixture {
  private static final int BYTES = 300_000;

  private final ShmProvider sharing = provider(true);
  private SteppedEnd sender;
  private SteppedEnd receiver;
  private Memory source;

  @Test
  void aSendCompletesOnlyOnceThePeerHasCopiedIt() {
    open(provider(true), false);
    long target = buffer(BYTES);
    sender.send(
        1,
        new ScatterList(2).add(source.address(), 7, 0).add(source.address() + 7, BYTES - 7, 0),
        9);
    sender.send(2, range(buffer(10), 10), 0);
    assertThat(sender.settle()).isEmpty();
    receiver.pair.postReceive(3, range(target, BYTES));
    // One side alone finishes a message of many rings, so its bytes were never in the ring.
    receiver.settle();
    assertThat(receiver.done).containsExactly(new SteppedEnd.Done(3, SUCCESS, BYTES, 9));
    assertThat(read(target, BYTES)).isEqualTo(read(source.address(), BYTES));
    sender.settle();
    assertThat(sender.done).map(SteppedEnd.Done::workId).containsExactly(1L, 2L);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void memoryThatTheSenderTookBackIsNeverDelivered(boolean byClosing) {
    open(provider(true), false);
    sender.send(1, range(source.address(), BYTES), 0);
    if (byClosing) {
      sender.close();
    } else {
      sender.pair.toError();
      assertThat(sender.settle()).containsExactly(FLUSHED);
    }
    receiver.pair.postReceive(2, range(buffer(BYTES), BYTES));
    assertThat(receiver.settle()).containsExactly(PEER_UNREACHABLE);
  }

  @Test
  void aPeerThatDoesNotShareGetsCopies() {
    open(provider(false), false);
    sender.send(1, range(source.address(), 10_000), 0);
    assertThat(sender.settle()).containsExactly(SUCCESS);
  }

  @ParameterizedTest
  @ValueSource(longs = {-1, Arena.BYTES - 9, Long.MAX_VALUE})
  void aReferenceOutsideTheArenaFailsThePair(long offset) {
    Arena arena = Arena.create(new SecureRandom());
    assumeTrue(arena != null, "this system allows no arena");
    afterTest(arena::close);
    ScriptedPeer peer = new ScriptedPeer();
    afterTest(peer);
    peer.advertise(arena);
    receiver = new SteppedEnd(sharing, false);
    afterTest(receiver);
    peer.join(receiver);
    receiver.pair.postReceive(1, range(buffer(10), 10));
    receiver.pair.postReceive(2, range(buffer(10), 10));
    peer.reference(0, Arena.BYTES - 10, 10);
    peer.reference(Layout.LINE_BYTES, offset, 10);
    assertThat(receiver.settle()).containsExactly(SUCCESS, PEER_ERROR);
  }

  @Test
  void aControlMessageWithNoReceiveFailsBothEnds() {
    open(provider(true), true);
    sender.send(1, range(source.address(), BYTES), 0);
    assertThat(receiver.settle()).isEmpty();
    assertThat(sender.settle()).containsExactly(NO_RECEIVE);
  }

  @Test
  void aRingIsFreedOnlyWhenItIsEmptyAndWorksAfterwards() throws IOException {
    open(provider(false), false);
    for (int round = 0; round < 2; round++) {
      long target = buffer(40_000);
      sender.send(1, range(source.address(), 40_000), 0);
      trimBoth();
      receiver.pair.postReceive(2, range(target, 40_000));
      receiver.settle();
      assertThat(read(target, 40_000)).isEqualTo(read(source.address(), 40_000));
      long usedKib = residentKib();
      trimBoth();
      assertThat(residentKib()).isLessThan(usedKib - 40);
    }
  }

  private void trimBoth() {
    receiver.fabric.trim();
    sender.fabric.trim();
  }

  private static long residentKib() throws IOException {
    long total = 0;
    boolean ours = false;
    for (String line : Files.readAllLines(Path.of("/proc/self/smaps"))) {
      if (line.matches("[0-9a-f]+-[0-9a-f]+ .*")) {
        ours = line.contains("memfd:tensorferry-shm");
      } else if (ours && line.startsWith("Rss:")) {
        total += Long.parseLong(line.replaceAll("\\D", ""));
      }
    }
    return total;
  }

  private ShmProvider provider(boolean sharesPool) {
    ShmProvider provider = new ShmProvider(1, 64 << 10, sharesPool);
    afterTest(provider);
    return provider;
  }

  private void open(ShmProvider receiving, boolean control) {
    source = sharing.allocate(BYTES);
    assumeTrue(source != null, "this system allows no arena");
    byte[] bytes = new byte[BYTES];
    new Random(1).nextBytes(bytes);
    RawMemory.copy(bytes, 0, source.address(), BYTES);
    sender = new SteppedEnd(sharing, control);
    receiver = new SteppedEnd(receiving, control);
    afterTest(sender);
    afterTest(receiver);
    SteppedEnd.join(sender, receiver);
    sender.settle();
    receiver.settle();
  }
}
