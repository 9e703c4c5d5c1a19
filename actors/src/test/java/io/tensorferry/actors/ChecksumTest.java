package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.chunk.Checksums;
import io.tensorferry.protocol.internal.BootstrapMessage.Hello;
import io.tensorferry.protocol.internal.Frames;
import io.tensorferry.verbs.internal.DeviceLimits;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ChecksumTest {
  private final SimPair pair = new SimPair(6);
  private final SimEnd sender = pair.dialler;
  private final SimEnd receiver = pair.listener;

  @Test
  void theSumIsCrc32c() {
    ByteBuffer digits = ByteBuffer.allocateDirect(9);
    digits.put("123456789".getBytes(StandardCharsets.US_ASCII));
    assertThat(new Checksums().of(RawMemory.addressOf(digits), digits.capacity()))
        .isEqualTo(0xe3069283);
  }

  /** Inline, pushed and granted, with either end asking. */
  @ParameterizedTest
  @CsvSource({"64, false, 0", "100000, true, 1", "100000, false, 0", "3000000, false, 1"})
  void aChangedBitIsNeverDelivered(int bytes, boolean pushes, int askingEnd) {
    pair.world.ends.forEach(end -> end.provider().holdsEarlySends = pushes);
    pair.world.ends.get(askingEnd).configure("checksums = on");
    pair.establish();
    sender.send(Patterns.message(sender.pool, 1, bytes), 1);
    pair.world.runUntil(() -> !sender.outcomes().isEmpty());
    sender.provider().tamperWithChunks = chunk -> chunk[chunk.length - 1] ^= 1;
    sender.provider().tamperWithFrames = frame -> frame[frame.length - 1] ^= bytes == 64 ? 1 : 0;
    sender.send(Patterns.message(sender.pool, 2, bytes), 2);
    pair.world.runUntil(receiver::isStopped);
    assertThat(receiver.closed().reason().kind()).isEqualTo(Kind.CORRUPTED);
    assertThat(receiver.events(Channel.Received.class))
        .map(received -> Patterns.check(received.message()))
        .containsExactly(1L);
    pair.awaitEnd();
    assertThat(sender.outcomes().get(1)).isIn(Outcome.UNKNOWN, Outcome.NOT_SENT);
  }

  @Test
  void aTurnSumsOneSliceHoweverLargeChunksMayBe() {
    sender.configure("checksums = on, chunk-size = 8MiB");
    receiver.configure("chunk-size = 8MiB");
    pair.world.ends.forEach(
        end -> end.provider().limits = new DeviceLimits(1024, 32_767, 4, 8 << 20, Long.MAX_VALUE));
    pair.establish();
    List<Long> steps = new ArrayList<>();
    sender.provider().onChunk = list -> steps.add(pair.world.steps);
    sender.send(Patterns.message(sender.pool, 1, 8 << 20), 1);
    pair.close();
    assertThat(steps).hasSize(8).doesNotHaveDuplicates();
  }

  @Test
  void aPeerThatCannotMakeThemIsRefused() {
    receiver.configure("checksums = on");
    receiver.bootstrap.holdFrom = message -> message instanceof Hello;
    pair.start();
    pair.world.runUntil(() -> !receiver.bootstrap.held.isEmpty());
    String hello = new String(receiver.bootstrap.held.remove(), StandardCharsets.ISO_8859_1);
    receiver.bootstrap.held.add(
        hello.replace(Frames.CHECKSUM_FEATURE, "absent").getBytes(StandardCharsets.ISO_8859_1));
    receiver.bootstrap.release();
    pair.awaitEnd();
    assertThat(sender.closed().reason().kind()).isEqualTo(Kind.INCOMPATIBLE);
    assertThat(sender.closed().reason().message()).contains("tensorferry.channel.checksums");
  }
}
