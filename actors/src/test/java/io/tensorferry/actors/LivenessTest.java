package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.protocol.internal.BootstrapMessage.Heartbeat;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What must not count as a failure, on virtual time. */
class LivenessTest {
  private final SimPair pair = new SimPair(8);
  private final SimEnd sender = pair.dialler;
  private final SimEnd receiver = pair.listener;

  @Test
  void aLinkThatTakesMinutesForOneChunkIsNeitherLostNorStalled() {
    pair.establish();
    pair.world.runFor(Duration.ofSeconds(1));
    sender.provider().nsPerByte = 200_000;
    // On tcp they wait behind the chunk.
    receiver.bootstrap.drop = message -> message instanceof Heartbeat;
    sender.send(Patterns.message(sender.pool, 1, 1 << 20), 1);
    pair.world.runUntil(() -> !sender.outcomes().isEmpty());
    assertThat(pair.world.nowNs).isGreaterThan(Duration.ofMinutes(3).toNanos());
    assertThat(sender.events(Channel.Stalled.class)).isEmpty();
    pair.close();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 700, 990, 1999, 2001, 2999, 3500})
  void pausesOfFiveSecondsAtEitherEndInTurnAreNoFailure(int phaseMs) {
    pair.establish();
    for (int i = 0; i < 10; i++) {
      pair.world.runFor(Duration.ofMillis(phaseMs));
      SimEnd paused = pair.world.ends.get(i % 2);
      sender.send(Patterns.message(sender.pool, i, 100_000), i);
      paused.loop.pause();
      pair.world.runFor(Duration.ofSeconds(5));
      paused.loop.resume();
    }
    pair.close();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 1999, 2001, 3999, 4001, 59_000, 60_001, 61_000, 63_999})
  void aPeerMayPauseForHalfTheTimeoutAndIsLostWithinIt(int phaseMs) {
    pair.establish();
    pair.world.runFor(Duration.ofMillis(phaseMs));
    receiver.loop.pause();
    pair.world.runFor(Duration.ofSeconds(5));
    receiver.loop.resume();
    pair.world.runFor(Duration.ofMillis(phaseMs));
    assertThat(sender.events(Channel.Closed.class)).isEmpty();

    receiver.loop.pause();
    pair.world.runFor(Duration.ofMillis(10_010));
    assertThat(sender.events(Channel.Closed.class))
        .singleElement()
        .satisfies(
            closed -> assertThat(closed.reason().kind()).isEqualTo(CloseReason.Kind.PEER_LOST));
  }

  @Test
  void aPeerThatAsksForMoreHeartbeatsGetsThem() {
    sender.configure("peer-timeout = 3s");
    pair.establish();
    List<Long> beatsMs = new ArrayList<>();
    receiver.bootstrap.drop =
        message -> message instanceof Heartbeat && !beatsMs.add(pair.world.nowNs / 10_000_000 * 10);
    pair.world.runFor(Duration.ofSeconds(4));
    assertThat(beatsMs).containsExactly(1200L, 2400L, 3600L);
    pair.close();
  }

  @Test
  void aPauseAtAnyStepOfTheHandshakeCostsNoProvider() {
    IntStream.range(0, 200)
        .forEach(
            attempt -> {
              SimPair fresh = new SimPair(attempt);
              SimLoop loop = fresh.world.ends.get(attempt % 2).loop;
              fresh.world.afterSteps(
                  attempt / 2,
                  () -> {
                    loop.pause();
                    fresh.world.timers.schedule(fresh.world.nowNs, 5_000_000_000L, loop::resume);
                  });
              fresh.establish();
              assertThat(fresh.dialler.info().skippedProviders()).as("%d", attempt).isEmpty();
              fresh.close();
            });
  }

  @Test
  void channelsThatOpenAtDifferentTimesBeatTogether() {
    pair.world.nowNs = Duration.ofMillis(777).toNanos();
    pair.establish();
    List<Long> beatsMs = new ArrayList<>();
    receiver.bootstrap.drop =
        message -> message instanceof Heartbeat && !beatsMs.add(pair.world.nowNs / 10_000_000 * 10);
    pair.world.runFor(Duration.ofSeconds(12));
    assertThat(beatsMs).containsExactly(4000L, 8000L, 12_000L);
    pair.close();
  }
}
