package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.SimQueuePair.Fault;
import io.tensorferry.protocol.internal.BootstrapCodec;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.BootstrapMessage.Cell;
import io.tensorferry.protocol.internal.BootstrapMessage.ControlPair;
import io.tensorferry.protocol.internal.BootstrapMessage.PairLost;
import io.tensorferry.verbs.internal.WorkStatus;
import java.time.Duration;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Pairs that fail in the middle of a message, on virtual time. */
class FailOverTest {
  private final SimPair pair = new SimPair(5);
  private final SimEnd sender = pair.dialler;
  private final SimEnd receiver = pair.listener;

  static Stream<BootstrapMessage> impossibleNews() {
    return Stream.of(
        new PairLost(new Cell(2, 0), "no such NIC"),
        new ControlPair(new Cell(0, 0), 0),
        new ControlPair(new Cell(1, 1), 0));
  }

  @ParameterizedTest
  @EnumSource(Fault.class)
  void theControlPairMovesAndEveryMessageArrivesOnce(Fault fault) {
    startTransfer(2);
    inject(fault, queuePair -> queuePair.nic == 0);
    sender.send(Patterns.message(sender.pool, 2, 10), 2);
    pair.world.runUntil(() -> sender.outcomes().size() == 2);
    assertThat(receiver.events(Channel.Received.class))
        .map(received -> Patterns.check(received.message()))
        .containsExactly(1L, 2L);
    assertThat(receiver.info().pairs())
        .allMatch(cell -> cell.problem().isPresent() == (cell.remoteNic() == 0));
    pair.close();
  }

  @ParameterizedTest
  @EnumSource(names = {"BAD_MEMORY", "DEVICE_ERROR", "PEER_ERROR", "FLUSHED"})
  void howeverADeviceWordsItsFailureTheOthersTakeOver(WorkStatus status) {
    startTransfer(2);
    sender.provider().made.forEach(each -> each.lostStatus = status);
    inject(Fault.LOST_SEND, queuePair -> queuePair.nic == 0);
    pair.close();
    assertThat(sender.outcomes()).containsExactly(Outcome.DELIVERED);
  }

  @Test
  void aLaneThatSwallowsItsChunksIsLeftThoughTheOthersKeepMoving() {
    pair.world.ends.forEach(end -> end.provider().nics = 2);
    pair.world.ends.forEach(end -> end.provider().holdsEarlySends = true);
    pair.establish();
    inject(Fault.BLACK_HOLE, each -> !each.spec.control() && each.nic + each.spec.remoteNic() == 2);
    for (int second = 0; second < 25; second++) {
      sender.send(Patterns.message(sender.pool, second, 20_000), second);
      pair.world.runFor(Duration.ofSeconds(1));
    }
    assertThat(sender.outcomes()).hasSize(25).containsOnly(Outcome.DELIVERED);
    assertThat(receiver.info().pairs()).filteredOn(cell -> cell.problem().isPresent()).hasSize(1);
    pair.close();
  }

  @Test
  void manyCellsMayFailAtOnce() {
    startTransfer(6);
    inject(Fault.ERROR, queuePair -> queuePair.nic + queuePair.spec.remoteNic() < 10);
    pair.close();
    assertThat(sender.outcomes()).containsExactly(Outcome.DELIVERED);
  }

  @Test
  void theLastCellEndsTheChannelAndIsNamed() {
    startTransfer(2);
    inject(Fault.ERROR, queuePair -> true);
    pair.awaitEnd();
    assertThat(sender.closed().reason().kind()).isEqualTo(Kind.PEER_LOST);
    assertThat(sender.closed().reason().message()).containsPattern("a transfer on shm. failed");
    assertThat(sender.outcomes()).containsExactly(Outcome.NOT_SENT);
  }

  @Test
  void aPeerThatDoesNotFollowToTheNextControlPairIsGivenUp() {
    startTransfer(2);
    sender.bootstrap.drop = message -> message instanceof ControlPair;
    inject(Fault.ERROR, queuePair -> queuePair.nic + queuePair.spec.remoteNic() == 0);
    pair.world.runFor(Duration.ofSeconds(20));
    assertThat(sender.closed().reason().kind()).isEqualTo(Kind.PEER_LOST);
    pair.awaitEnd();
  }

  @ParameterizedTest
  @MethodSource("impossibleNews")
  void impossibleNewsIsAProtocolError(BootstrapMessage news) {
    startTransfer(2);
    sender.bootstrap.receiver.onMessage(BootstrapCodec.encode(news));
    pair.awaitEnd();
    assertThat(sender.closed().reason().kind()).isEqualTo(Kind.PROTOCOL_ERROR);
  }

  private void startTransfer(int nics) {
    pair.world.ends.forEach(end -> end.provider().nics = nics);
    sender.configure("chunk-size = 4KiB, chunk-depth = 2");
    pair.establish();
    sender.send(Patterns.message(sender.pool, 1, 1 << 20), 1);
    pair.world.runUntil(() -> receiver.info().pairs().get(0).bytesReceived() > 0);
  }

  private void inject(Fault fault, Predicate<SimQueuePair> which) {
    sender.provider().made.stream().filter(which).forEach(each -> each.inject(fault));
  }
}
