package io.tensorferry.verbs.internal.shm;

import static io.tensorferry.verbs.internal.WorkStatus.PEER_UNREACHABLE;
import static io.tensorferry.verbs.internal.WorkStatus.SUCCESS;
import static io.tensorferry.verbs.internal.shm.SteppedEnd.NOTHING;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.shm.SteppedEnd.Done;
import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class RingTest extends ShmFixture {
  private SteppedEnd sender;
  private SteppedEnd receiver;

  /** Each end polls only while awake, so a lost wake-up stalls the run. */
  @ParameterizedTest
  @CsvSource({"4096, 1", "4096, 2", "16384, 3", "65536, 4", "262144, 5"})
  void randomMessagesSurviveManyLapsAndSleeps(int ringBytes, long seed) {
    open(ringBytes);
    Random random = new Random(seed);
    int maxBytes = 2 * ringBytes;
    long sources = buffer(8 * maxBytes);
    long targets = buffer(8 * maxBytes);
    byte[] noise = new byte[8 * maxBytes];
    random.nextBytes(noise);
    RawMemory.copy(noise, 0, sources, noise.length);
    Sleeper[] ends = {new Sleeper(sender), new Sleeper(receiver)};

    for (int round = 0; round < 200; round++) {
      int[] sizes = new int[1 + random.nextInt(8)];
      for (int i = 0; i < sizes.length; i++) {
        sizes[i] = random.nextInt(1 + (maxBytes >> random.nextInt(12)));
        RawMemory.fill(targets + (long) i * maxBytes, sizes[i], (byte) 0);
        receiver.pair.postReceive(i, cut(targets + (long) i * maxBytes, maxBytes, random));
        sender.send(i, cut(sources + (long) i * maxBytes, sizes[i], random), ~round);
      }
      ends[0].asleep = false;
      while (receiver.done.size() < sizes.length || sender.done.size() < sizes.length) {
        int first = random.nextInt(2);
        assertThat(ends[first].step() || ends[1 - first].step()).as("an end is awake").isTrue();
      }

      for (int i = 0; i < sizes.length; i++) {
        assertThat(receiver.done.get(i)).isEqualTo(new Done(i, SUCCESS, sizes[i], ~round));
        byte[] sent = Arrays.copyOfRange(noise, i * maxBytes, i * maxBytes + sizes[i]);
        assertThat(Arrays.mismatch(read(targets + (long) i * maxBytes, sizes[i]), sent))
            .isEqualTo(-1);
      }
      sender.done.clear();
      receiver.done.clear();
    }
  }

  @Test
  void oldPayloadThatLooksLikeTheNextHeaderIsNotDelivered() {
    open(RING);
    int bytes = 1008;
    long decoy = buffer(bytes);
    for (int line = 64; line < bytes; line += 64) {
      RawMemory.putLong(
          decoy + line - Layout.payloadOffset(bytes),
          Layout.header(Layout.stamp(RING + line), Layout.KIND_BYTES, 0));
    }
    receiver.pair.postReceive(0, range(buffer(bytes), bytes));
    sender.send(0, range(decoy, bytes), 0);

    for (int sent = 1; sent < 2 * RING / 64; sent++) {
      assertThat(receiver.settle()).hasSize(sent).containsOnly(SUCCESS);
      assertThat(receiver.pair.state()).isEqualTo(QueuePairState.RTS);
      receiver.pair.postReceive(sent, NOTHING);
      sender.send(sent, NOTHING, 0);
      sender.settle();
    }
  }

  @Test
  void aSubmitAndAPollEachCopyOnlyASlice() {
    int bytes = 4 << 20;
    open(2 * bytes);
    long source = buffer(bytes);
    long target = buffer(bytes);
    RawMemory.fill(source, bytes, (byte) 1);
    receiver.pair.postReceive(1, range(target, bytes));

    sender.send(1, range(source, bytes), 0);
    receiver.settle();
    assertThat(Arrays.mismatch(read(target, bytes), read(source, bytes))).isEqualTo(256 << 10);

    sender.settle();
    assertThat(receiver.poll()).isOne();
    assertThat(Arrays.mismatch(read(target, bytes), read(source, bytes))).isEqualTo(384 << 10);
  }

  @Test
  void theDoorbellRingsOncePerArmingAndOnlyForNews() {
    open(RING);
    long memory = buffer(RING);
    for (int id = 0; id < 3; id++) {
      receiver.pair.postReceive(id, range(memory, RING));
    }
    receiver.poll();
    sender.send(0, range(memory, RING / 2), 0);
    assertThat(receiver.select()).as("awake").isFalse();

    sender.queue.arm();
    receiver.settle();
    assertThat(sender.select()).as("room that nobody waits for").isFalse();

    receiver.queue.arm();
    sender.send(1, NOTHING, 0);
    assertThat(receiver.select()).isTrue();
    sender.send(2, NOTHING, 0);
    assertThat(receiver.select()).isFalse();
    assertThat(receiver.wakes).isOne();
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void whatThePeerSentBeforeItStoppedIsDeliveredFirst(boolean hangsUp) {
    open(RING);
    receiver.pair.postReceive(1, NOTHING);
    receiver.pair.postReceive(2, NOTHING);
    receiver.poll();
    sender.send(1, NOTHING, 0);

    if (hangsUp) {
      sender.close();
      assertThat(receiver.select()).isTrue();
      assertThat(receiver.wakes).as("woken though not armed").isOne();
    } else {
      sender.pair.toError();
    }

    assertThat(receiver.settle()).containsExactly(SUCCESS, PEER_UNREACHABLE);
  }

  @Test
  void aBulkMessageWaitsForItsReceive() {
    open(RING);
    sender.send(1, range(buffer(100), 100), 7);
    assertThat(receiver.settle()).isEmpty();
    receiver.pair.postReceive(2, range(buffer(100), 100));
    receiver.settle();
    assertThat(receiver.done).containsExactly(new SteppedEnd.Done(2, SUCCESS, 100, 7));
  }

  private void open(int ringBytes) {
    sender = end(ringBytes);
    receiver = end(RING);
    SteppedEnd.join(receiver, sender);
  }

  private static ScatterList cut(long address, int bytes, Random random) {
    ScatterList list = new ScatterList(SteppedEnd.SCATTER);
    for (int at = 0; at < bytes; at = (int) list.totalBytes()) {
      boolean last = list.size() == SteppedEnd.SCATTER - 1;
      list.add(address + at, last ? bytes - at : 1 + random.nextInt(bytes - at), 0);
    }
    return list;
  }

  private static final class Sleeper {
    private final SteppedEnd end;
    boolean asleep;

    Sleeper(SteppedEnd end) {
      this.end = end;
    }

    /** Returns false if the end sleeps on. */
    boolean step() {
      int wakes = end.wakes;
      end.select();
      if (asleep && end.wakes == wakes) {
        return false;
      }
      asleep = false;
      if (end.poll() == 0) {
        end.queue.arm();
        asleep = end.poll() == 0;
      }
      return true;
    }
  }
}
