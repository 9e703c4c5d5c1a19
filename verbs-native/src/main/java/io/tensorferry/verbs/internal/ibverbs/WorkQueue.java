package io.tensorferry.verbs.internal.ibverbs;

import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import io.tensorferry.verbs.internal.memory.RawMemory;

/**
 * The send or the receive queue of a pair. It remembers work ids in order, so that it can complete
 * what the device never will, and builds the chain of native requests for the next post.
 *
 * <p>From oldest to newest, a request is with the device, or in the chain, or (in ERR) in neither.
 */
final class WorkQueue {
  private static final int CHAIN_CAPACITY = 32;

  private final long[] workIds;
  private final int requestBytes;
  private final int stride;
  private final long tag;
  private final Memory chain;
  private int oldest;
  private int outstanding;
  private int withDevice;
  private int chained;

  /** {@code tag} is what the device reports for every request, since they complete in order. */
  WorkQueue(MemoryCap cap, int depth, int maxScatter, int requestBytes, long tag) {
    this.workIds = new long[depth];
    this.requestBytes = requestBytes;
    this.stride = requestBytes + maxScatter * Abi.Sge.SIZE;
    this.tag = tag;
    chain = cap.allocate((long) CHAIN_CAPACITY * stride + Long.BYTES);
    RawMemory.fill(chain.address(), chain.length(), (byte) 0);
  }

  void destroy() {
    dropChain();
    chain.release();
  }

  int outstanding() {
    return outstanding;
  }

  boolean isFull() {
    return outstanding == workIds.length;
  }

  boolean isChainFull() {
    return chained == CHAIN_CAPACITY;
  }

  boolean hasChain() {
    return chained > 0;
  }

  boolean isWithDevice() {
    return withDevice > 0;
  }

  /** Whether the oldest request is one that the device will not complete. */
  boolean isOldestOurs() {
    return outstanding > 0 && withDevice == 0;
  }

  void remember(long workId) {
    int slot = oldest + outstanding++;
    workIds[slot < workIds.length ? slot : slot - workIds.length] = workId;
  }

  /** Returns the request's address. Both kinds of request start with the same four fields. */
  long addToChain(ScatterList list) {
    long request = chain.address() + (long) chained++ * stride;
    long ranges = request + requestBytes;
    RawMemory.putLong(request + Abi.RecvWr.WR_ID, tag);
    RawMemory.putLong(request + Abi.RecvWr.NEXT, request + stride);
    RawMemory.putLong(request + Abi.RecvWr.SG_LIST, ranges);
    RawMemory.putInt(request + Abi.RecvWr.NUM_SGE, list.size());
    for (int i = 0; i < list.size(); i++) {
      long range = ranges + (long) i * Abi.Sge.SIZE;
      RawMemory.putLong(range + Abi.Sge.ADDR, list.address(i));
      RawMemory.putInt(range + Abi.Sge.LENGTH, list.length(i));
      RawMemory.putInt(range + Abi.Sge.LKEY, list.localKey(i));
    }
    return request;
  }

  /** Ends the chain, counts it as the device's, and returns its address. */
  long takeChain() {
    RawMemory.putLong(chain.address() + (chained - 1L) * stride + Abi.RecvWr.NEXT, 0);
    withDevice += chained;
    chained = 0;
    return chain.address();
  }

  /** Where a failed post may write which request it refused. */
  long refusedOut() {
    return chain.address() + chain.length() - Long.BYTES;
  }

  void dropChain() {
    chained = 0;
  }

  /** Takes back every request from a native queue that no longer exists. */
  void reclaim() {
    withDevice = 0;
  }

  /** Frees the oldest request's slot and returns its work id. */
  long complete() {
    long workId = workIds[oldest];
    oldest = oldest + 1 == workIds.length ? 0 : oldest + 1;
    outstanding--;
    withDevice = Math.max(0, withDevice - 1);
    return workId;
  }
}
