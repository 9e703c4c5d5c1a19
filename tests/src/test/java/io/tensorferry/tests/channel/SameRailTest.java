package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.ChannelInfo.NicPair;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SameRailTest {
  private static final String SAME_RAIL = "same-rail-only = on, chunk-size = 16KiB";

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void onlyNicsOfOneNumberArePairedIfEitherEndAsks(String provider) {
    try (Rig rig = new Rig(provider, Rig.chunksOver(provider, 2))) {
      assertOnlyRailsCarryTraffic(rig.open(SAME_RAIL, SAME_RAIL));
      assertOnlyRailsCarryTraffic(rig.open(SAME_RAIL, ""));
      assertOnlyRailsCarryTraffic(rig.open("", SAME_RAIL));
    }
  }

  @Test
  @Tag("rdma")
  void alsoOnRdma() {
    onlyNicsOfOneNumberArePairedIfEitherEndAsks("ibverbs");
  }

  private static void assertOnlyRailsCarryTraffic(Link link) {
    link.client().send(1, 3 << 20);
    link.server().receive(1, 3 << 20);
    assertThat(link.server().inspect().pairs()).hasSize(4);
    for (NicPair pair : link.server().inspect().pairs()) {
      if (pair.localNic() == pair.remoteNic()) {
        assertThat(pair.bytesReceived()).isPositive();
      } else {
        assertThat(pair.problem().orElseThrow()).contains("same-rail-only");
      }
    }
  }
}
