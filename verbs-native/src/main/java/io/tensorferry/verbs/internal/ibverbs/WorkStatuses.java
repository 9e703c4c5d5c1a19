package io.tensorferry.verbs.internal.ibverbs;

import io.tensorferry.verbs.internal.WorkStatus;

/** Translates {@code ibv_wc_status}. */
final class WorkStatuses {
  private WorkStatuses() {}

  static WorkStatus of(int status, boolean receive) {
    return switch (status) {
      case Abi.IBV_WC_SUCCESS -> WorkStatus.SUCCESS;
      case Abi.IBV_WC_WR_FLUSH_ERR -> WorkStatus.FLUSHED;
      case Abi.IBV_WC_LOC_LEN_ERR -> WorkStatus.TOO_LONG;
      // Soft-RoCE's word for a receive that is too short, and for a send with a bad key.
      case Abi.IBV_WC_LOC_QP_OP_ERR -> receive ? WorkStatus.TOO_LONG : WorkStatus.BAD_MEMORY;
      case Abi.IBV_WC_LOC_PROT_ERR, Abi.IBV_WC_LOC_ACCESS_ERR -> WorkStatus.BAD_MEMORY;
      case Abi.IBV_WC_RNR_RETRY_EXC_ERR -> WorkStatus.NO_RECEIVE;
      case Abi.IBV_WC_RETRY_EXC_ERR, Abi.IBV_WC_RESP_TIMEOUT_ERR -> WorkStatus.PEER_UNREACHABLE;
      case Abi.IBV_WC_BAD_RESP_ERR,
          Abi.IBV_WC_REM_INV_REQ_ERR,
          Abi.IBV_WC_REM_ACCESS_ERR,
          Abi.IBV_WC_REM_OP_ERR,
          Abi.IBV_WC_REM_ABORT_ERR ->
          WorkStatus.PEER_ERROR;
      default -> WorkStatus.DEVICE_ERROR;
    };
  }
}
