package io.tensorferry.verbs.internal.shm;

import static io.tensorferry.verbs.internal.WorkStatus.PEER_ERROR;
import static io.tensorferry.verbs.internal.WorkStatus.PEER_UNREACHABLE;
import static io.tensorferry.verbs.internal.WorkStatus.SUCCESS;
import static io.tensorferry.verbs.internal.shm.SteppedEnd.NOTHING;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.WorkStatus;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class CorruptRingTest extends ShmFixture {
  private static final int ROOMY = 1 << 20;

  private SteppedEnd end;
  private ScriptedPeer peer;

  @BeforeEach
  void open() {
    end = end(RING);
    peer = new ScriptedPeer();
    afterTest(peer);
  }

  @ParameterizedTest
  @CsvSource({
    "1, 10, 10, SUCCESS",
    "0, 10, 10, PEER_ERROR",
    "2, 10, 10, PEER_ERROR",
    "1, 11, 10, PEER_ERROR",
    "1, 0, 10, PEER_ERROR",
    "1, 10, -1, PEER_ERROR",
    "1, 32769, 32769, PEER_ERROR",
    "1, 16777215, 16777215, PEER_ERROR",
    "1, 10, 2147483647, TOO_LONG"
  })
  void checksEveryFieldOfACell(int kind, int length, int remaining, WorkStatus expected) {
    peer.join(end);
    end.pair.postReceive(1, range(buffer(ROOMY), ROOMY));

    peer.cell(0, kind, length, remaining);

    assertThat(end.settle()).containsExactly(expected);
  }

  @Test
  void refusesACellThatPassesTheEndOfTheRing() {
    peer.join(end);
    end.pair.postReceive(1, range(buffer(ROOMY), ROOMY));

    peer.cell(peer.cell(0, 1, 32768, 65536), 1, 32768, 32768);

    assertThat(end.settle()).containsExactly(PEER_ERROR);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 9, 11})
  void refusesAMessageThatChangesItsLength(int rest) {
    peer.join(end);
    end.pair.postReceive(1, range(buffer(ROOMY), ROOMY));

    peer.cell(peer.cell(0, 1, 10, 20), 1, rest, rest);

    assertThat(end.settle()).containsExactly(PEER_ERROR);
  }

  @ParameterizedTest
  @CsvSource({
    "-4096, 65536",
    "4104, 4096",
    "8192, 65536",
    "9223372036854771712, 65536",
    "4096, 0",
    "4096, 12288",
    "4096, 131072",
    "4096, -9223372036854775808"
  })
  void refusesARingOutsideTheSegment(long offset, long bytes) {
    peer.setSlot(Layout.SLOT_RING_OFFSET, offset);
    peer.setSlot(Layout.SLOT_RING_BYTES, bytes);
    peer.join(end);
    end.pair.postReceive(1, NOTHING);

    assertThat(end.settle()).containsExactly(PEER_ERROR);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, Integer.MAX_VALUE})
  void aPairThatThePeerLacksIsUnreachable(int number) {
    peer.handOver(end, peer.file());
    end.start(peer.address(number));

    end.send(1, NOTHING, 0);

    assertThat(end.settle()).containsExactly(PEER_UNREACHABLE);
  }

  @ParameterizedTest
  @ValueSource(longs = {-64, RING + 64, Long.MAX_VALUE, Long.MIN_VALUE})
  void refusesAnImpossibleConsumedPosition(long consumed) {
    peer.setSlot(Layout.SLOT_CONSUMED, consumed);
    peer.join(end);

    end.send(1, range(buffer(2 * RING), 2 * RING), 0);

    assertThat(end.settle()).containsExactly(PEER_ERROR);
  }

  @Test
  void anUnknownFailureCodeFailsThePairAfterItsMessages() {
    peer.join(end);
    end.pair.postReceive(1, NOTHING);
    end.pair.postReceive(2, NOTHING);

    peer.cell(0, 1, 0, 0);
    peer.setSlot(Layout.SLOT_FAILURE, -7);

    assertThat(end.settle()).containsExactly(SUCCESS, PEER_ERROR);
  }
}
