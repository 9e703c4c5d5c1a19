package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.CompletionHandler;
import io.tensorferry.verbs.internal.CompletionQueue;
import io.tensorferry.verbs.internal.soft.PendingCompletions;
import java.lang.invoke.VarHandle;
import java.util.Arrays;

/** Moves the bytes of its queue pairs when polled. */
final class ShmCompletionQueue implements CompletionQueue {
  /** About how much one poll or submit copies, so that other channels of the loop get a turn. */
  static final int SLICE_BYTES = 256 << 10;

  private final ShmFabric fabric;
  private final PendingCompletions completions;
  private ShmQueuePair[] pairs = new ShmQueuePair[0];
  private int bulkPairs;
  private int shareBytes = SLICE_BYTES / 2;

  ShmCompletionQueue(ShmFabric fabric, PendingCompletions completions) {
    this.fabric = fabric;
    this.completions = completions;
  }

  @Override
  public int poll(CompletionHandler handler) {
    if (fabric.isClosed()) {
      return 0;
    }
    int done = 0;
    for (ShmQueuePair pair : pairs) {
      done |= pair.progress(shareBytes);
    }
    if ((done & (ShmQueuePair.SENT | ShmQueuePair.FREED_ROOM)) != 0) {
      VarHandle.fullFence();
      for (ShmQueuePair pair : pairs) {
        pair.link().wakePeer((done & ShmQueuePair.SENT) == 0);
      }
    }
    int reported = completions.drain(handler);
    return reported == 0 && done != 0 ? 1 : reported;
  }

  @Override
  public void arm() {
    completions.arm();
    fabric.armLinks();
  }

  PendingCompletions completions() {
    return completions;
  }

  void add(ShmQueuePair pair, boolean control) {
    pairs = Arrays.copyOf(pairs, pairs.length + 1);
    pairs[pairs.length - 1] = pair;
    if (!control) {
      // Each direction of each bulk pair has its own share, so that none can starve another.
      bulkPairs++;
      shareBytes = Math.max(Layout.MAX_PAYLOAD_BYTES, SLICE_BYTES / (2 * bulkPairs));
    }
  }
}
