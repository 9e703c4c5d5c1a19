package io.tensorferry.verbs.internal.tcp;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.Memory;
import java.io.IOException;
import java.nio.channels.SocketChannel;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TcpLaneTest extends TcpFixture {
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aLaneJoinsItsFabricOnAnyLoopAndCarriesWhatWaited(boolean sameLoop) throws IOException {
    SteppedLoop home = sameLoop ? loop : otherLoop;
    Party dialler = party(provider.dialled(loop, dial())).open(provider, loop);
    Party acceptor = party(provider.accepted(home, listener.accept())).open(provider, home);
    QueuePair near = dialler.pair(0, 1, false);
    QueuePair far = start(acceptor.pair(1, 0, false), near.address());
    start(near, far.address());
    Memory nearTarget = memory(new byte[500_000]);
    Memory farTarget = memory(new byte[9]);
    near.postReceive(1, whole(nearTarget));
    far.postReceive(1, whole(farTarget));
    near.postSend(2, whole(memory(random(9))), 0);
    far.postSend(2, whole(memory(random(500_000))), 0);
    near.submit();
    far.submit();
    loop.step(0);

    Party lane = accept();
    assertThat(awaitEnd(lane)).isEqualTo(new Party.Ending("lane", false));
    lane.bootstrap.close();

    assertThat(awaitDone(dialler, 2)).allMatch(done -> done.status() == WorkStatus.SUCCESS);
    assertThat(awaitDone(acceptor, 2)).allMatch(done -> done.status() == WorkStatus.SUCCESS);
    assertThat(contents(nearTarget)).isEqualTo(random(500_000));
    assertThat(contents(farTarget)).isEqualTo(random(9));
  }

  @Test
  void aTokenWorksOnceAndOnlyForItsOwnCell() throws IOException {
    Party party = greet(dial()).open(provider, loop);
    QueuePair control = start(party.pair(1, 1, true), address(1, new byte[0]));
    QueuePair bulk = party.pair(1, 1, false);
    QueuePair elsewhere = party.pair(0, 1, true);
    byte[] token = control.address().token();
    assertThat(token).isEqualTo(bulk.address().token()).isNotEqualTo(elsewhere.address().token());
    control.postReceive(1, Party.NOTHING);

    SocketChannel lane = dial();
    accept().bootstrap.send(random(5));
    write(lane, LANE_PREAMBLE, token, send(control, 7, random(0)));

    assertThat(read(lane, 8)).isEqualTo(LANE_PREAMBLE);
    assertThat(awaitDone(party, 1)).containsExactly(new Party.Done(1, WorkStatus.SUCCESS, 0, 7));
    assertRefused(token);
    party.closeFabric();
    assertEndOfStream(lane);
  }

  @Test
  void aTokenThatWasNeverIssuedOrWhoseFabricHasClosedIsRefused() throws IOException {
    Party party = greet(dial()).open(provider, loop);
    byte[] token = party.pair(1, 0, true).address().token();
    assertRefused(random(16));

    party.closeFabric();

    assertRefused(token);
  }

  @Test
  void aBootstrapMessageOnALaneFailsOnlyThatLane() throws IOException {
    Party party = greet(dial()).open(provider, loop);
    QueuePair pair = start(party.pair(1, 0, true), address(1, new byte[0]));
    pair.postReceive(1, Party.NOTHING);
    SocketChannel lane = dial();
    accept();

    write(lane, LANE_PREAMBLE, pair.address().token(), message(random(1)));

    assertThat(awaitDone(party, 1).get(0).status()).isEqualTo(WorkStatus.PEER_ERROR);
    assertThat(party.messages).isEmpty();
    assertThat(party.endings).isEmpty();
  }

  @Test
  void aLaneThatIsDroppedFailsOnlyItsOwnPairs() throws IOException {
    Party dialler = party(provider.dialled(loop, dial())).open(provider, loop);
    Party acceptor = accept();
    QueuePair home = start(dialler.pair(0, 0, true), address(1, new byte[0]));
    QueuePair pair = dialler.pair(1, 0, true);
    pair.toReadyToReceive(address(1, random(16)));
    loop.step(0);
    awaitEnd(accept());
    await(() -> loop.step(0) == 0);

    // The lane is gone already, which must not upset the handshake's next step.
    pair.toReadyToSend();
    pair.postSend(1, Party.NOTHING, 0);
    pair.submit();

    assertThat(awaitDone(dialler, 1).get(0).status()).isNotEqualTo(WorkStatus.SUCCESS);
    assertThat(home.state()).isEqualTo(QueuePairState.RTS);
    dialler.bootstrap.send(random(3));
    await(() -> !acceptor.messages.isEmpty());
    assertThat(dialler.endings).isEmpty();
  }

  @Test
  void aLaneThatCannotConnectFailsItsPairsAndWakesTheChannel() throws IOException {
    Party dialler = party(provider.dialled(loop, dial())).open(provider, loop);
    accept(); // Its socket keeps the port ours.
    listener.close();
    QueuePair pair = start(dialler.pair(1, 0, true), address(1, random(16)));
    pair.postReceive(1, Party.NOTHING);
    dialler.queues.get(1).arm();

    await(() -> dialler.wakes > 0);

    assertThat(awaitDone(dialler, 1).get(0).status()).isEqualTo(WorkStatus.PEER_UNREACHABLE);
    assertThat(dialler.endings).isEmpty();
  }

  @Test
  void aDiallerRefusesAnAddressWithoutAToken() throws IOException {
    QueuePair pair = party(provider.dialled(loop, dial())).open(provider, loop).pair(1, 0, true);

    assertThatThrownBy(() -> pair.toReadyToReceive(address(1, new byte[3])))
        .isInstanceOf(VerbsException.class)
        .hasMessageContaining("token has 3 bytes");
    assertThat(pair.state()).isEqualTo(QueuePairState.INIT);
  }

  private void assertRefused(byte[] token) throws IOException {
    SocketChannel lane = dial();
    Party stranger = accept();
    write(lane, LANE_PREAMBLE, token);
    assertThat(awaitEnd(stranger).cause()).contains("unknown token");
    assertEndOfStream(lane);
  }
}
