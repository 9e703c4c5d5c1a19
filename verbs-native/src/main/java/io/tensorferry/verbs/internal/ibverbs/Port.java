package io.tensorferry.verbs.internal.ibverbs;

import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.VerbsException;
import java.nio.ByteBuffer;

/**
 * An active port, and the attributes that take a queue pair on it from state to state.
 *
 * @param lid 0 on Ethernet
 * @param alwaysGlobal whether every packet needs a global route header, as on RoCE
 * @param mtu in bytes
 */
record Port(
    int number,
    int lid,
    Gid gid,
    boolean ethernet,
    boolean alwaysGlobal,
    int partitionIndex,
    int mtu,
    int maxMessageBytes) {
  static final int MAX_24_BITS = 0xffffff;

  private static final int MIN_MTU = 256;
  private static final int MAX_MTU = 4096;
  private static final int HOP_LIMIT = 255;

  // Credits keep a receive posted for each send, so a missing one is an error to report soon:
  // after 6 waits of 10 ms. A count of 7 would wait for ever.
  private static final int RECEIVER_NOT_READY_TIMER = 20;
  private static final int RECEIVER_NOT_READY_RETRIES = 6;

  /** The arguments of one {@code ibv_modify_qp}. */
  record Transition(ByteBuffer attributes, int mask) {}

  static int mtuBytes(int code) {
    return MIN_MTU
        << (Math.max(Abi.IBV_MTU_256, Math.min(code, Abi.IBV_MTU_4096)) - Abi.IBV_MTU_256);
  }

  static Transition toError() {
    return new Transition(attributes(Abi.IBV_QPS_ERR), Abi.IBV_QP_STATE);
  }

  /** The access flags stay 0, so that a peer can neither read nor write our memory. */
  Transition toInit() {
    return new Transition(
        attributes(Abi.IBV_QPS_INIT)
            .putShort(Abi.QpAttr.PKEY_INDEX, (short) partitionIndex)
            .put(Abi.QpAttr.PORT_NUM, (byte) number),
        Abi.IBV_QP_STATE | Abi.IBV_QP_PKEY_INDEX | Abi.IBV_QP_PORT | Abi.IBV_QP_ACCESS_FLAGS);
  }

  Transition toReadyToReceive(QueuePairAddress peer, IbverbsSettings settings) {
    check(peer);
    int mtuCode =
        Integer.numberOfTrailingZeros(Math.min(mtu, peer.mtu()) / MIN_MTU) + Abi.IBV_MTU_256;
    int path = Abi.QpAttr.AH_ATTR;
    ByteBuffer attributes =
        attributes(Abi.IBV_QPS_RTR)
            .putInt(Abi.QpAttr.PATH_MTU, mtuCode)
            .putInt(Abi.QpAttr.DEST_QP_NUM, peer.number())
            .putInt(Abi.QpAttr.RQ_PSN, peer.psn())
            .put(Abi.QpAttr.MIN_RNR_TIMER, (byte) RECEIVER_NOT_READY_TIMER)
            .putShort(path + Abi.AhAttr.DLID, (short) peer.lid())
            .put(path + Abi.AhAttr.SL, (byte) settings.serviceLevel())
            .put(path + Abi.AhAttr.PORT_NUM, (byte) number);
    boolean otherSubnet = ByteBuffer.wrap(peer.gid()).getLong() != gid.prefix();
    if (alwaysGlobal || otherSubnet) {
      int route = path + Abi.AhAttr.GRH;
      attributes
          .put(path + Abi.AhAttr.IS_GLOBAL, (byte) 1)
          .put(route + Abi.GlobalRoute.DGID, peer.gid())
          .put(route + Abi.GlobalRoute.SGID_INDEX, (byte) gid.index())
          .put(route + Abi.GlobalRoute.HOP_LIMIT, (byte) HOP_LIMIT)
          .put(route + Abi.GlobalRoute.TRAFFIC_CLASS, (byte) settings.trafficClass());
    }
    return new Transition(
        attributes,
        Abi.IBV_QP_STATE
            | Abi.IBV_QP_AV
            | Abi.IBV_QP_PATH_MTU
            | Abi.IBV_QP_DEST_QPN
            | Abi.IBV_QP_RQ_PSN
            | Abi.IBV_QP_MAX_DEST_RD_ATOMIC
            | Abi.IBV_QP_MIN_RNR_TIMER);
  }

  static Transition toReadyToSend(int psn, int timeout, int retryCount) {
    return new Transition(
        attributes(Abi.IBV_QPS_RTS)
            .putInt(Abi.QpAttr.SQ_PSN, psn)
            .put(Abi.QpAttr.TIMEOUT, (byte) timeout)
            .put(Abi.QpAttr.RETRY_CNT, (byte) retryCount)
            .put(Abi.QpAttr.RNR_RETRY, (byte) RECEIVER_NOT_READY_RETRIES),
        Abi.IBV_QP_STATE
            | Abi.IBV_QP_SQ_PSN
            | Abi.IBV_QP_TIMEOUT
            | Abi.IBV_QP_RETRY_CNT
            | Abi.IBV_QP_RNR_RETRY
            | Abi.IBV_QP_MAX_QP_RD_ATOMIC);
  }

  private void check(QueuePairAddress peer) {
    if (peer.gid().length != Gid.BYTES
        || (peer.lid() & ~0xffff) != 0
        || ((peer.number() | peer.psn()) & ~MAX_24_BITS) != 0
        || Integer.bitCount(peer.mtu()) != 1
        || peer.mtu() < MIN_MTU
        || peer.mtu() > MAX_MTU
        || peer.maxMessageBytes() <= 0) {
      throw new VerbsException("the peer's queue-pair address is malformed: check its version");
    }
    if (ethernet ? peer.lid() != 0 : peer.lid() == 0 && !alwaysGlobal) {
      throw new VerbsException(
          "an InfiniBand port and a RoCE port cannot reach each other: choose ports of one kind with tensorferry.ibverbs.devices");
    }
  }

  private static ByteBuffer attributes(int state) {
    return Abi.struct(Abi.QpAttr.SIZE).putInt(Abi.QpAttr.QP_STATE, state);
  }
}
