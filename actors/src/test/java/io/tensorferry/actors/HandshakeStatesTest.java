package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.protocol.internal.BootstrapCodec;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.BootstrapMessage.Abort;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Each handshake state alone, at each end: the peer's next message is held back until a test acts.
 */
@ParameterizedClass
@MethodSource("statesAndEnds")
class HandshakeStatesTest {
  private static final List<ChannelState> STATES = List.of(ChannelState.values());
  private static final Duration A_WHILE = Duration.ofSeconds(1);

  @Parameter(0)
  ChannelState state;

  @Parameter(1)
  boolean dialler;

  private final SimPair pair = new SimPair(1);
  private SimEnd end;

  static Stream<Arguments> statesAndEnds() {
    return STATES.subList(0, 5).stream()
        .flatMap(state -> Stream.of(Arguments.of(state, true), Arguments.of(state, false)));
  }

  @BeforeEach
  void holdTheAwaitedMessage() {
    end = dialler ? pair.dialler : pair.listener;
    // So that the end under test is the first to time out.
    (dialler ? pair.listener : pair.dialler).configure("handshake-timeout = 1m, peer-timeout = 1m");
    int[] arrived = {0};
    end.bootstrap.holdFrom = message -> arrived[0]++ == STATES.indexOf(state);
  }

  @Test
  void theRightMessageLeadsToTheNextState() {
    reachTheState();
    end.bootstrap.receiver.onMessage(end.bootstrap.held.removeFirst());
    end.bootstrap.holdFrom = message -> true;
    pair.world.runUntil(() -> end.state() != state);
    assertThat(end.state()).isEqualTo(STATES.get(STATES.indexOf(state) + 1));
    finishTheHandshake();
  }

  @Test
  void anEarlyMessageWaitsUntilThisEndHasDoneItsOwnPart() {
    // INITIALIZING has no work of its own, so there the early message is the next state's.
    ChannelState busy =
        state == ChannelState.INITIALIZING ? ChannelState.WAITING_FOR_HANDSHAKE_NUM_NICS : state;
    end.onEvent = event -> end.loop.slow = end.state() == busy;
    pair.start();
    pair.world.runFor(A_WHILE);
    assertThat(end.bootstrap.held).isNotEmpty();
    end.bootstrap.release();
    pair.world.runFor(A_WHILE);
    assertThat(end.state()).isEqualTo(busy);
    assertThat(end.bootstrap.other.written).hasSizeGreaterThan(end.bootstrap.written.size());
    end.onEvent = event -> {};
    end.loop.slow = false;
    finishTheHandshake();
  }

  @Test
  void earlySendsWaitInOrder() {
    reachTheState();
    end.send(Patterns.message(end.pool, 1, 100_000), 1);
    end.send(Patterns.message(end.pool, 2, 10), 2);
    end.tell(Channel.close());
    pair.world.runFor(A_WHILE);
    assertThat(end.outcomes()).isEmpty();
    end.bootstrap.release();
    pair.world.runUntil(end::isStopped);
    assertThat((dialler ? pair.listener : pair.dialler).events(Channel.Received.class))
        .map(received -> Patterns.check(received.message()))
        .containsExactly(1L, 2L);
    assertThat(end.closed().succeeded()).isTrue();
    pair.awaitEnd();
  }

  @Test
  void aWrongMessageIsAProtocolError() {
    reachTheState();
    end.bootstrap.receiver.onMessage(
        BootstrapCodec.encode(
            new BootstrapMessage.ControlPair(new BootstrapMessage.Cell(0, 0), 0)));
    assertEndsAs(Kind.PROTOCOL_ERROR, "ControlPair in state " + state);
  }

  @Test
  void garbageIsAProtocolError() {
    reachTheState();
    end.bootstrap.receiver.onMessage(new byte[] {(byte) 0xff, 1, 2});
    assertEndsAs(Kind.PROTOCOL_ERROR, "not valid CBOR");
  }

  @Test
  void aMessageFromALaterReleaseIsIgnored() {
    reachTheState();
    end.bootstrap.receiver.onMessage(BootstrapCodec.encode(new BootstrapMessage.Unknown("future")));
    finishTheHandshake();
  }

  @Test
  void silenceTimesOut() {
    reachTheState();
    pair.world.runFor(Duration.ofSeconds(8));
    assertThat(end.state()).isEqualTo(state);
    assertEndsAs(Kind.TIMED_OUT, "handshake-timeout");
  }

  @Test
  void thePeerLeavingIsReported() {
    reachTheState();
    end.bootstrap.receiver.onEnd("reset", false);
    assertEndsAs(Kind.PEER_LOST, "reset");
  }

  @Test
  void thePeersReasonIsPassedOnAsText() {
    reachTheState();
    end.bootstrap.receiver.onMessage(
        BootstrapCodec.encode(new Abort(Abort.FAILED, "out of\nluck")));
    assertEndsAs(Kind.PEER_LOST, "out of\\u000aluck");
  }

  private void reachTheState() {
    pair.start();
    pair.world.runFor(A_WHILE);
    assertThat(end.state()).isEqualTo(state);
  }

  private void finishTheHandshake() {
    end.bootstrap.release();
    pair.awaitEstablished();
    pair.close();
    assertThat(end.states()).isEqualTo(STATES);
  }

  private void assertEndsAs(Kind kind, String cause) {
    end.send(Patterns.message(end.pool, 1, 10), "early");
    pair.world.runFor(Duration.ofSeconds(2));
    CloseReason reason = end.closed().reason();
    assertThat(reason.kind()).isEqualTo(kind);
    assertThat(reason.state()).isEqualTo(state);
    assertThat(reason.message()).contains(cause, "simulated:1");
    assertThat(end.outcomes()).containsExactly(Outcome.NOT_SENT);
    pair.awaitEnd();
  }
}
