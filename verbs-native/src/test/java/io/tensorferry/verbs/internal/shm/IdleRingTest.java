package io.tensorferry.verbs.internal.shm;

import static io.tensorferry.verbs.internal.WorkStatus.NO_RECEIVE;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** The ring's idle memory, and a message that nobody waits for. */
class IdleRingTest extends ShmFixture {
  private static final int BYTES = 300_000;

  private SteppedEnd sender;
  private SteppedEnd receiver;
  private Memory source;

  @Test
  void aControlMessageWithNoReceiveFailsBothEnds() {
    open(true);
    sender.send(1, range(source.address(), BYTES), 0);
    assertThat(receiver.settle()).isEmpty();
    assertThat(sender.settle()).containsExactly(NO_RECEIVE);
  }

  @Test
  void aRingIsFreedOnlyWhenItIsEmptyAndWorksAfterwards() throws IOException {
    open(false);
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

  private void open(boolean control) {
    ShmProvider provider = new ShmProvider(1, 64 << 10, false);
    source = Memory.allocate(BYTES);
    byte[] bytes = new byte[BYTES];
    new Random(1).nextBytes(bytes);
    RawMemory.copy(bytes, 0, source.address(), BYTES);
    sender = new SteppedEnd(provider, control);
    receiver = new SteppedEnd(provider, control);
    afterTest(sender);
    afterTest(receiver);
    SteppedEnd.join(sender, receiver);
    sender.settle();
    receiver.settle();
  }
}
