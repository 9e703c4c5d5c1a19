package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.protocol.internal.BootstrapCodec;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.verbs.internal.DeviceLimits;
import io.tensorferry.verbs.internal.ProviderKind;
import java.util.Map;
import org.junit.jupiter.api.Test;

class ProviderChoiceTest {
  private final SimPair pair = new SimPair(2);

  @Test
  void aProviderThatOneEndCannotOpenIsSkippedWithItsReason() {
    pair.listener.provider().openFailure = "no memfd";
    pair.dialler.providers.get(ProviderKind.IBVERBS).openFailure = "no device";
    pair.establish();
    assertThat(pair.dialler.info().provider()).isEqualTo("tcp");
    assertThat(pair.dialler.info().skippedProviders())
        .isEqualTo(Map.of("shm", "at the peer, no memfd", "ibverbs", "no device"));
    assertThat(pair.listener.info().skippedProviders())
        .isEqualTo(Map.of("shm", "no memfd", "ibverbs", "at the peer, no device"));
    pair.close();
  }

  @Test
  void aProviderWhoseProbesAllFailIsSkipped() {
    pair.dialler.provider().reaches = (local, remote) -> false;
    pair.establish();
    assertThat(pair.listener.info().provider()).isEqualTo("ibverbs");
    assertThat(pair.listener.info().skippedProviders().get("shm")).contains("probe");
    assertThat(pair.listener.states())
        .filteredOn(ChannelState.WAITING_FOR_PEER_READY::equals)
        .hasSize(2);
    pair.close();
  }

  @Test
  void aDeviceWhoseQueuesAreTooSmallIsSkipped() {
    pair.listener.provider().limits = new DeviceLimits(2, 100, 4, 1 << 20, Long.MAX_VALUE);
    pair.establish();
    assertThat(pair.dialler.info().skippedProviders().get("shm"))
        .contains("at the peer", "too small");
    pair.close();
  }

  @Test
  void onTheSameRailTheEndWithFewerNicsUsesItsOwnInTurn() {
    pair.dialler.provider().nics = 2;
    pair.listener.provider().nics = 5;
    pair.listener.configure("same-rail-only = on");
    pair.establish();
    assertThat(pair.dialler.info().pairs())
        .filteredOn(cell -> cell.problem().isEmpty())
        .extracting(cell -> cell.localNic() + "-" + cell.remoteNic())
        .containsExactly("0-0", "0-2", "0-4", "1-1", "1-3");
    pair.close();
  }

  @Test
  void pairsThatCannotReachEachOtherAreLeftOutAtBothEnds() {
    pair.dialler.provider().nics = 2;
    pair.listener.provider().nics = 3;
    pair.listener.provider().reaches = (local, remote) -> local != remote;
    pair.establish();
    pair.dialler.send(Patterns.message(pair.dialler.pool, 1, 5 << 20), 1);
    pair.world.runUntil(() -> !pair.dialler.outcomes().isEmpty());
    Patterns.check(pair.listener.events(Channel.Received.class).get(0).message());
    for (SimEnd end : pair.world.ends) {
      assertThat(end.info().pairs())
          .hasSize(6)
          .allSatisfy(
              cell -> {
                assertThat(cell.problem().isPresent())
                    .isEqualTo(cell.localNic() == cell.remoteNic());
                assertThat(cell.bytesSent() + cell.bytesReceived() > 0)
                    .isEqualTo(cell.problem().isEmpty());
              });
    }
    pair.close();
  }

  @Test
  void aNamedProviderNeverFallsBack() {
    pair.dialler.settings = pair.dialler.settings.withProvider("shm");
    pair.listener.provider().openFailure = "no memfd";
    assertBothEndAsIncompatible("no memfd");
  }

  @Test
  void endsWithNoProviderInCommonSaySo() {
    pair.dialler.settings = pair.dialler.settings.withProvider("shm");
    pair.listener.settings = pair.listener.settings.withProvider("tcp");
    assertBothEndAsIncompatible("allows the providers [shm] and the listener [tcp]");
  }

  @Test
  void aDiallerThatIsTooNewIsToldSo() {
    helloWithVersions(2, 3);
    pair.awaitEnd();
    assertThat(pair.dialler.closed().reason().kind()).isEqualTo(Kind.INCOMPATIBLE);
    assertThat(pair.dialler.closed().reason().message()).contains("versions 2 to 3", "upgrade");
  }

  @Test
  void aNewerDiallerThatStillSpeaksThisVersionGetsIt() {
    helloWithVersions(1, 3);
    pair.awaitEstablished();
    assertThat(((BootstrapMessage.Welcome) pair.listener.bootstrap.written.get(0)).version())
        .isEqualTo(1);
    pair.close();
  }

  private void helloWithVersions(int min, int max) {
    SimBootstrap wire = pair.listener.bootstrap;
    wire.holdFrom = message -> true;
    pair.start();
    pair.world.runUntil(() -> !wire.held.isEmpty());
    BootstrapMessage.Hello hello =
        (BootstrapMessage.Hello) BootstrapCodec.decode(wire.held.removeFirst());
    wire.held.add(BootstrapCodec.encode(new BootstrapMessage.Hello(min, max, hello.terms())));
    wire.release();
  }

  private void assertBothEndAsIncompatible(String cause) {
    pair.start();
    pair.awaitEnd();
    for (SimEnd end : pair.world.ends) {
      assertThat(end.closed().reason().kind()).isEqualTo(Kind.INCOMPATIBLE);
      assertThat(end.closed().reason().message()).contains(cause);
    }
  }
}
