package io.tensorferry.verbs.internal.ibverbs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.Set;
import org.junit.jupiter.api.Test;

class PortChoiceTest {
  private static final int INFINIBAND = 0;
  private static final int V1 = Abi.IBV_GID_TYPE_ROCE_V1;
  private static final int V2 = Abi.IBV_GID_TYPE_ROCE_V2;
  private static final long LINK_LOCAL = 0xfe80L << 48;

  @Test
  void ranksRoceGidsWhereverTheyLie() {
    List<Gid> bestFirst =
        List.of(
            new Gid(9, V2, 0, 0xffff_c0000201L),
            new Gid(7, V2, 0x20010db8L << 32, 1),
            new Gid(1, V2, LINK_LOCAL, 1),
            new Gid(5, V2, 0, 0xffff_a9fe0101L),
            new Gid(0, V1, LINK_LOCAL, 1),
            new Gid(8, V1, 0, 0xffff_c0000201L));
    for (int i = 0; i < bestFirst.size(); i++) {
      List<Gid> table = new ArrayList<>(bestFirst.subList(i, bestFirst.size()));
      Collections.shuffle(table, new Random(i));
      assertThat(PortChoice.gid(table, -1)).isEqualTo(bestFirst.get(i));
    }
  }

  @Test
  void skipsEmptySlotsAndHonoursAChosenIndex() {
    List<Gid> table =
        List.of(
            new Gid(0, INFINIBAND, 0, 0),
            new Gid(1, INFINIBAND, LINK_LOCAL, 0),
            new Gid(2, INFINIBAND, LINK_LOCAL, 5),
            new Gid(4, INFINIBAND, LINK_LOCAL, 6));

    assertThat(PortChoice.gid(table, -1).index()).isEqualTo(2);
    assertThat(PortChoice.gid(table, 4).index()).isEqualTo(4);
    assertThatThrownBy(() -> PortChoice.gid(table, 1))
        .hasMessageContainingAll("gid-index", "[2, 4]");
    assertThatThrownBy(() -> PortChoice.gid(table.subList(0, 2), -1))
        .hasMessageContaining("IP address");
  }

  @Test
  void takesDevicesInTheSettingsOrderOrElseByName() {
    Set<String> present = Set.of("mlx5_1", "mlx5_10", "mlx5_0");

    assertThat(PortChoice.devices(List.of(), present))
        .containsExactly("mlx5_0", "mlx5_1", "mlx5_10");
    assertThat(PortChoice.devices(List.of("mlx5_1:2", "mlx5_0", "mlx5_1:1"), present))
        .containsExactly("mlx5_1", "mlx5_0");
    assertThatThrownBy(() -> PortChoice.devices(List.of("mlx5"), present))
        .hasMessageContainingAll("no RDMA device mlx5:", "mlx5_10");
    assertThatThrownBy(() -> PortChoice.devices(List.of(), Set.of()))
        .hasMessageContaining("/dev/infiniband");
  }

  @Test
  void takesTheNamedPortsOrElseAll() {
    List<String> wanted = List.of("mlx5_1:2", "mlx5_10:1", "mlx5_1:2", "mlx5_0");

    assertThat(PortChoice.ports(List.of(), "mlx5_0", 2)).containsExactly(1, 2);
    assertThat(PortChoice.ports(wanted, "mlx5_0", 2)).containsExactly(1, 2);
    assertThat(PortChoice.ports(wanted, "mlx5_1", 2)).containsExactly(2);
    assertThatThrownBy(() -> PortChoice.ports(wanted, "mlx5_1", 1))
        .hasMessageContaining("no port 2");
  }

  @Test
  void findsAPartitionByValueAndPrefersFullMembership() {
    assertThat(PortChoice.partitionIndex(List.of(0x8001, 0xffff), 0xffff)).isEqualTo(1);
    assertThat(PortChoice.partitionIndex(List.of(0x7fff, 0, 0x8003), 0xffff)).isEqualTo(2);
    assertThat(PortChoice.partitionIndex(List.of(0x8000, 0x7fff), 0xffff)).isEqualTo(1);
    assertThat(PortChoice.partitionIndex(List.of(0xffff, 0x0002, 0x8002), 0x0002)).isEqualTo(2);
    assertThat(PortChoice.partitionIndex(List.of(0xffff, 0x0002), 0x8002)).isEqualTo(1);
    for (int absent : new int[] {0x8002, 0x8000}) {
      assertThatThrownBy(() -> PortChoice.partitionIndex(List.of(0xffff, 0), absent))
          .hasMessageContaining("partition-key");
    }
  }
}
