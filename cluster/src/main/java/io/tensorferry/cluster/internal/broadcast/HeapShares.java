package io.tensorferry.cluster.internal.broadcast;

import akka.actor.Address;
import io.tensorferry.tensors.internal.pool.Budget;
import java.util.HashMap;
import java.util.Map;

/**
 * The heap that each source's broadcasts take on this member, from their first message until they
 * are forgotten. A source that is past its share is refused, so the others go on. Not thread-safe.
 */
final class HeapShares {
  /** A member's address, and its outcome. */
  private static final long BYTES_PER_MEMBER = 256;

  private final long shareBytes;
  private final Map<Address, Long> heldBytes = new HashMap<>();

  HeapShares(long shareBytes) {
    this.shareBytes = shareBytes;
  }

  /** The last one may pass the share, or those that have ended would shut a large one out. */
  boolean tryAdd(BroadcastHeader header) {
    if (heldBytes.getOrDefault(header.source(), 0L) >= shareBytes) {
      return false;
    }
    change(header.source(), chargeFor(header));
    return true;
  }

  void replace(BroadcastHeader header, BroadcastHeader smaller) {
    change(header.source(), chargeFor(smaller) - chargeFor(header));
  }

  void remove(BroadcastHeader header) {
    change(header.source(), -chargeFor(header));
  }

  private void change(Address source, long bytes) {
    heldBytes.merge(source, bytes, (held, more) -> held + more == 0 ? null : held + more);
  }

  private static long chargeFor(BroadcastHeader header) {
    return Budget.heapChargeFor(header.layout()) + BYTES_PER_MEMBER * header.rank();
  }
}
