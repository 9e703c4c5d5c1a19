package io.tensorferry.verbs.internal.shm;

import static io.tensorferry.verbs.internal.WorkStatus.PEER_ERROR;
import static io.tensorferry.verbs.internal.WorkStatus.PEER_UNREACHABLE;
import static io.tensorferry.verbs.internal.WorkStatus.SUCCESS;
import static io.tensorferry.verbs.internal.shm.SteppedEnd.NOTHING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.VerbsException;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RendezvousTest extends ShmFixture {
  @ParameterizedTest
  @CsvSource({
    "0, 4096",
    "17, 4096",
    "1, 0",
    "1, 2048",
    "1, 5000",
    "1, 134217728",
    "1, -2147483648"
  })
  void refusesSettingsOutOfRange(int nics, int ringBytes) {
    assertThatThrownBy(() -> new ShmProvider(nics, ringBytes, false))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining("must be");
  }

  @Test
  void aJoinedEndHoldsTwoSocketsThatCloseOnExecAndTwoMappings() throws IOException {
    SteppedEnd first = end(RING);
    SteppedEnd second = end(RING);
    SteppedEnd.join(first, second);
    first.poll();

    assertThat(newDescriptors()).hasSize(4).allMatch(each -> each.contains("socket:"));
    for (String descriptor : newDescriptors()) {
      int getFlags = 1;
      assertThat(Libc.fcntl(Integer.parseInt(descriptor.split(" ")[0]), getFlags, 0)).isOne();
    }
    assertThat(mappings()).hasSize(4).filteredOn(line -> line.contains(" r--s ")).hasSize(2);
  }

  @Test
  void aPeerWhoseSocketIsNotHereFailsTheTransition() {
    SteppedEnd end = end(RING);
    SteppedEnd gone = end(RING);
    QueuePairAddress address = gone.pair.address();
    gone.close();

    assertThatThrownBy(() -> end.pair.toReadyToReceive(address))
        .isInstanceOf(VerbsException.class)
        .hasMessageContainingAll("ECONNREFUSED", "another host", "network namespace");
    assertThat(end.pair.state()).isEqualTo(QueuePairState.INIT);
  }

  @ParameterizedTest
  @CsvSource({
    "1, 15, 0, 16, malformed",
    "1, 16, -1, 16, malformed",
    "1, 16, 0, 0, malformed",
    "2, 16, 0, 16, version 2"
  })
  void refusesABadAddress(int version, int gidBytes, int number, int tokenBytes, String cause) {
    var address =
        new QueuePairAddress(version, new byte[gidBytes], number, 0, 4096, 1, new byte[tokenBytes]);

    assertThatThrownBy(() -> end(RING).pair.toReadyToReceive(address))
        .isInstanceOf(VerbsException.class)
        .hasMessageContaining(cause);
  }

  @Test
  void aWrongTokenIsTurnedAwayAndBothEndsFail() {
    SteppedEnd caller = end(RING);
    SteppedEnd host = end(RING);
    QueuePairAddress wrong = host.pair.address();
    wrong.token()[15] ^= 1;
    caller.start(wrong);
    host.start(caller.pair.address());
    caller.pair.postReceive(1, NOTHING);

    host.send(1, NOTHING, 0);

    for (SteppedEnd end : List.of(caller, host)) {
      assertThat(end.settle()).isEmpty();
      assertThat(end.select()).isTrue();
      assertThat(end.settle()).containsExactly(PEER_UNREACHABLE);
    }
  }

  @Test
  void silentAndWrongCallersDoNotKeepThePeerOut() {
    SteppedEnd first = end(RING);
    SteppedEnd second = end(RING);
    ScriptedPeer stranger = scriptedPeer();
    for (int i = 0; i < 20; i++) {
      stranger.dial(second);
      UnixSockets.sendParcel(stranger.dial(second), new byte[1 + i], stranger.file());
    }

    SteppedEnd.join(first, second);
    second.pair.postReceive(1, NOTHING);
    first.send(1, NOTHING, 0);

    assertThat(second.settle()).containsExactly(SUCCESS);
    assertThatThrownBy(() -> stranger.dial(second)).hasMessageContaining("ECONNREFUSED");
  }

  @Test
  void aPeerCaughtBetweenConnectAndSendIsAdmittedLater() {
    SteppedEnd end = end(RING);
    ScriptedPeer peer = scriptedPeer();
    int socket = peer.dial(end);
    end.start(peer.address(0));
    end.send(1, NOTHING, 0);
    assertThat(end.settle()).isEmpty();

    UnixSockets.sendParcel(socket, end.pair.address().token(), peer.file());

    assertThat(end.settle()).containsExactly(SUCCESS);
  }

  @ParameterizedTest
  @CsvSource({
    "69632, false, not a memfd sealed",
    "0, true, has 0 bytes",
    "4095, true, has 4095 bytes",
    "1099511627776, true, has 1099511627776 bytes"
  })
  void refusesAnUnsealedShortOrVastFile(long bytes, boolean sealed, String cause) {
    ScriptedPeer peer = scriptedPeer();
    int file = peer.newFile();
    assertThat(Libc.ftruncate(file, bytes)).isZero();
    if (sealed) {
      assertThat(Libc.fcntl(file, Segment.F_ADD_SEALS, Segment.SEAL_SHRINK)).isZero();
    }

    assertRefused(peer, file, cause);
  }

  @Test
  void refusesADescriptorThatIsNoFile() {
    ScriptedPeer peer = scriptedPeer();

    assertRefused(peer, peer.dial(end(RING)), "not a memfd sealed");
  }

  @Test
  void refusesHugePages() {
    ScriptedPeer peer = scriptedPeer();
    int cloexecSealableHuge = 7;
    int file = peer.keep(Libc.memfd_create(new byte[] {'h', 0}, cloexecSealableHuge));
    assumeTrue(file >= 0, "this kernel has no huge-page memfds");
    assertThat(Libc.fcntl(file, Segment.F_ADD_SEALS, Segment.SEAL_SHRINK)).isZero();

    assertRefused(peer, file, "ordinary pages");
  }

  @Test
  void aBadFileThatComesAfterTheTransitionFailsThePair() {
    SteppedEnd end = end(RING);
    ScriptedPeer peer = scriptedPeer();
    end.start(peer.address(0));
    peer.handOver(end, peer.newFile());
    end.pair.postReceive(1, NOTHING);

    assertThat(end.settle()).containsExactly(PEER_ERROR);
  }

  @Test
  void aClosedFabricTouchesNoMemory() throws IOException {
    SteppedEnd first = end(RING);
    SteppedEnd second = end(RING);
    SteppedEnd.join(first, second);
    first.poll();
    first.close();
    second.close();
    assertThat(mappings()).isEmpty();

    first.send(1, NOTHING, 0);
    first.queue.arm();
    first.pair.toError();

    assertThat(first.poll()).isZero();
  }

  // The end that comes second learns the cause at its own transition.
  private void assertRefused(ScriptedPeer peer, int file, String cause) {
    SteppedEnd end = end(RING);
    peer.handOver(end, file);

    assertThatThrownBy(() -> end.start(peer.address(0)))
        .isInstanceOf(VerbsException.class)
        .hasMessageContaining(cause);
  }

  private ScriptedPeer scriptedPeer() {
    ScriptedPeer peer = new ScriptedPeer();
    afterTest(peer);
    return peer;
  }
}
