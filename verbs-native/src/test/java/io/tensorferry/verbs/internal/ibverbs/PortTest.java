package io.tensorferry.verbs.internal.ibverbs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.VerbsException;
import java.nio.ByteBuffer;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Covers InfiniBand addressing too, which Soft-RoCE cannot. */
class PortTest {
  private static final IbverbsSettings SETTINGS =
      new IbverbsSettings(List.of(), -1, 106, 3, 0xffff, 18, 7);
  private static final Gid LOCAL = new Gid(3, 0, 0xfe80L << 48, 1);
  private static final byte[] SAME_SUBNET = new Gid(0, 0, 0xfe80L << 48, 2).bytes();
  private static final byte[] OTHER_SUBNET = new Gid(0, 0, 0xfec0L << 48, 2).bytes();
  private static final Port INFINIBAND = new Port(2, 7, LOCAL, false, false, 0, 2048, 1 << 30);
  private static final Port ROCE = new Port(1, 0, LOCAL, true, true, 0, 2048, 1 << 30);
  private static final int PATH = Abi.QpAttr.AH_ATTR;

  @Test
  void infinibandGoesByLidWithinASubnet() {
    ByteBuffer attributes = rtr(INFINIBAND, 0xbeef, SAME_SUBNET, 2048);

    assertThat((int) attributes.getChar(PATH + Abi.AhAttr.DLID)).isEqualTo(0xbeef);
    assertThat(attributes.get(PATH + Abi.AhAttr.PORT_NUM)).isEqualTo((byte) 2);
    assertThat(attributes.get(PATH + Abi.AhAttr.SL)).isEqualTo((byte) 3);
    assertThat(attributes.get(PATH + Abi.AhAttr.IS_GLOBAL)).isZero();
  }

  @Test
  void routesGloballyOnRoceAcrossSubnetsAndWhereThePortRequiresIt() {
    Port demanding = new Port(2, 7, LOCAL, false, true, 0, 2048, 1 << 30);
    assertGlobal(rtr(ROCE, 0, SAME_SUBNET, 2048), SAME_SUBNET);
    assertGlobal(rtr(INFINIBAND, 9, OTHER_SUBNET, 2048), OTHER_SUBNET);
    assertGlobal(rtr(demanding, 9, SAME_SUBNET, 2048), SAME_SUBNET);
  }

  @ParameterizedTest
  @CsvSource({"256, 256", "1024, 1024", "4096, 2048"})
  void takesTheSmallerMtu(int peer, int expected) {
    assertThat(Port.mtuBytes(rtr(ROCE, 0, SAME_SUBNET, peer).getInt(Abi.QpAttr.PATH_MTU)))
        .isEqualTo(expected);
  }

  @Test
  void refusesToJoinInfinibandAndRoce() {
    assertThatThrownBy(() -> rtr(ROCE, 9, SAME_SUBNET, 1024)).hasMessageContaining("one kind");
    assertThatThrownBy(() -> rtr(INFINIBAND, 0, OTHER_SUBNET, 1024))
        .hasMessageContaining("one kind");
  }

  @ParameterizedTest
  @CsvSource({
    "65536, 16, 1, 1, 1024, 1", "-1, 16, 1, 1, 1024, 1", "1, 15, 1, 1, 1024, 1",
        "1, 17, 1, 1, 1024, 1",
    "1, 16, 16777216, 1, 1024, 1", "1, 16, 1, -1, 1024, 1", "1, 16, 1, 1, 1500, 1",
        "1, 16, 1, 1, 128, 1",
    "1, 16, 1, 1, 8192, 1", "1, 16, 1, 1, 1024, 0"
  })
  void refusesAMalformedAddress(int lid, int gidBytes, int number, int psn, int mtu, int max) {
    var peer = new QueuePairAddress(lid, new byte[gidBytes], number, psn, mtu, max, new byte[0]);

    assertThatThrownBy(() -> INFINIBAND.toReadyToReceive(peer, SETTINGS))
        .isInstanceOf(VerbsException.class)
        .hasMessageContaining("malformed");
  }

  private static ByteBuffer rtr(Port port, int lid, byte[] gid, int mtu) {
    return port.toReadyToReceive(
            new QueuePairAddress(lid, gid, 17, 5, mtu, 4096, new byte[0]), SETTINGS)
        .attributes();
  }

  private static void assertGlobal(ByteBuffer attributes, byte[] gid) {
    int route = PATH + Abi.AhAttr.GRH;
    assertThat(attributes.get(PATH + Abi.AhAttr.IS_GLOBAL)).isOne();
    assertThat(attributes.slice(route + Abi.GlobalRoute.DGID, 16)).isEqualTo(ByteBuffer.wrap(gid));
    assertThat(attributes.get(route + Abi.GlobalRoute.SGID_INDEX)).isEqualTo((byte) 3);
    assertThat(attributes.get(route + Abi.GlobalRoute.HOP_LIMIT)).isEqualTo((byte) 255);
    assertThat(attributes.get(route + Abi.GlobalRoute.TRAFFIC_CLASS)).isEqualTo((byte) 106);
  }
}
