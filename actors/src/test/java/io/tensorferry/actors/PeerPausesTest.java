package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.protocol.internal.BootstrapMessage.Heartbeat;
import java.time.Duration;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A peer that says that it may pause, on virtual time. */
class PeerPausesTest {
  private static final Duration PAUSE = Duration.ofMinutes(2);

  private final SimPair pair = new SimPair(8);
  private final SimEnd peer = pair.dialler;
  private final SimEnd own = pair.listener;

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aPauseAtAnyStepOfLargeTransfersLosesNothing(boolean outwards) {
    IntStream.range(0, 40)
        .forEach(
            step -> {
              SimPair fresh = new SimPair(step);
              establish(fresh);
              SimEnd sender = outwards ? fresh.listener : fresh.dialler;
              sender.send(Patterns.message(sender.pool, 1, 100_000), 1);
              sender.send(Patterns.message(sender.pool, 2, 1_100_000), 2);
              fresh.world.afterSteps(step, fresh.dialler.loop::pause);
              fresh.world.runFor(PAUSE);
              fresh.dialler.loop.resume();
              fresh.world.runUntil(() -> sender.outcomes().size() == 2);
              assertThat(sender.outcomes()).as("%d", step).containsOnly(Outcome.DELIVERED);
              fresh.close();
            });
  }

  @Test
  void aSendThatWaitsForAPausedPeerIsReportedAsStalled() {
    establish(pair);
    peer.loop.pause();
    own.send(Patterns.message(own.pool, 1, 100_000), 1);
    pair.world.runFor(PAUSE);

    assertThat(own.events(Channel.Stalled.class)).hasSize(1);
    assertThat(own.events(Channel.Closed.class)).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"10s, 1, 10000", "10s, 999, 10000", "10s, 1999, 10000", "100ms, 999, 2500"})
  void aCutLinkIsNoticedInTime(String timeout, int phaseMs, int withinMs) {
    own.configure("peer-timeout = " + timeout);
    establish(pair);
    peer.loop.pause();
    pair.world.runFor(Duration.ofSeconds(30).plusMillis(phaseMs));
    assertThat(own.events(Channel.Closed.class)).isEmpty();

    own.bootstrap.hearsHostUntilNs = pair.world.nowNs;
    expectLoss(withinMs, "cut off");
  }

  @Test
  void aSendsDeadlineStillHolds() {
    establish(pair);
    peer.loop.pause();
    own.tell(
        Channel.send(Patterns.message(own.pool, 1, 100_000))
            .answerTo(own.handler.getRef(), 1)
            .within(PAUSE));
    pair.world.runFor(PAUSE);
    assertThat(own.events(Channel.Closed.class)).isEmpty();

    expectLoss(10_000, "passed its deadline");
    assertThat(own.outcomes()).hasSize(1);
  }

  @Test
  void aCancelAsOfAnAskThatTimedOutWaitsForThePeer() {
    establish(pair);
    peer.loop.pause();
    Send send = own.send(Patterns.message(own.pool, 1, 1_100_000), 1);
    pair.world.runFor(Duration.ofSeconds(1));
    own.tell(Channel.cancel(send));
    pair.world.runFor(PAUSE);
    peer.loop.resume();
    pair.world.runUntil(() -> !own.outcomes().isEmpty());

    assertThat(own.outcomes()).containsExactly(Outcome.NOT_SENT);
    pair.close();
  }

  @Test
  void whereTheSystemDoesNotTellAPauseCountsAsSilence() {
    own.bootstrap.hearsHostUntilNs = 0;
    establish(pair);
    peer.loop.pause();

    expectLoss(10_000, "TCP_INFO");
  }

  @Test
  void heartbeatsDoNotPileUp() {
    establish(pair);
    peer.loop.pause();
    own.bootstrap.hasUnsent = true;
    pair.world.runFor(PAUSE);
    assertThat(own.bootstrap.written).noneMatch(Heartbeat.class::isInstance);

    own.bootstrap.hasUnsent = false;
    pair.world.runFor(Duration.ofSeconds(2));
    assertThat(own.bootstrap.written).filteredOn(Heartbeat.class::isInstance).hasSize(1);
  }

  private static void establish(SimPair pair) {
    pair.dialler.bootstrap.mayPause = true;
    pair.world.ends.forEach(end -> end.provider().holdsEarlySends = true);
    pair.establish();
    pair.world.runFor(Duration.ofSeconds(1)); // The handshake's last words.
  }

  private void expectLoss(int withinMs, String cause) {
    pair.world.runFor(Duration.ofMillis(withinMs + 10));
    assertThat(own.closed().reason().kind()).isEqualTo(CloseReason.Kind.PEER_LOST);
    assertThat(own.closed().reason().message()).contains(cause);
  }
}
