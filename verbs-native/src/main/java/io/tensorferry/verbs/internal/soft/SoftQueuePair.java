package io.tensorferry.verbs.internal.soft;

import io.tensorferry.verbs.internal.DeviceLimits;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.WorkStatus;

/**
 * A queue pair with a NIC's local rules: transitions, depths, lengths and flushing. A subclass
 * moves the bytes of {@link #sends} and into {@link #receives}, and completes them.
 */
public abstract class SoftQueuePair implements QueuePair {
  protected final WorkQueue sends;
  protected final WorkQueue receives;

  private final PendingCompletions completions;
  private final QueuePairSpec spec;
  private final int maxReceiveBytes;
  private int maxSendBytes;
  private QueuePairState state = QueuePairState.RESET;

  /** Throws {@link VerbsException} if the spec is beyond the limits. */
  protected SoftQueuePair(PendingCompletions completions, QueuePairSpec spec, DeviceLimits limits) {
    checkRange("a send queue's depth", spec.sendDepth(), limits.maxQueueDepth());
    checkRange("a receive queue's depth", spec.receiveDepth(), limits.maxQueueDepth());
    checkRange("a request's scatter entries", spec.maxScatter(), limits.maxScatter());
    this.completions = completions;
    this.spec = spec;
    this.sends = new WorkQueue(completions, spec.sendDepth());
    this.receives = new WorkQueue(completions, spec.receiveDepth());
    this.maxReceiveBytes = limits.maxMessageBytes();
    this.maxSendBytes = limits.maxMessageBytes();
  }

  /** Throws {@link VerbsException} if a device with these limits has no such completion queue. */
  public static void checkCompletionDepth(int depth, DeviceLimits limits) {
    checkRange("a completion queue's depth", depth, limits.maxCompletions());
  }

  /** The provider's part of INIT to RTR. If it throws, the pair stays in INIT. Off the loop. */
  protected abstract void connect(QueuePairAddress peer);

  /**
   * Called once, on entering ERR and before the flush. On return the subclass must not touch posted
   * memory again.
   */
  protected abstract void onError();

  @Override
  public final QueuePairState state() {
    return state;
  }

  @Override
  public final boolean holdsEarlySends() {
    return !spec.control();
  }

  @Override
  public long sendProgress() {
    return sends.doneBytes();
  }

  @Override
  public final long receiveProgress() {
    return receives.doneBytes();
  }

  @Override
  public final void toInit() {
    require(state == QueuePairState.RESET, "move to INIT");
    state = QueuePairState.INIT;
  }

  @Override
  public final void toReadyToReceive(QueuePairAddress peer) {
    require(state == QueuePairState.INIT, "move to RTR");
    checkRange("the peer's largest message", peer.maxMessageBytes(), Integer.MAX_VALUE);
    connect(peer);
    maxSendBytes = Math.min(maxSendBytes, peer.maxMessageBytes());
    state = QueuePairState.RTR;
  }

  @Override
  public final void toReadyToSend() {
    require(state == QueuePairState.RTR, "move to RTS");
    state = QueuePairState.RTS;
  }

  @Override
  public final void toError() {
    require(state != QueuePairState.RESET, "move to ERR");
    fail(WorkStatus.FLUSHED, WorkStatus.FLUSHED);
  }

  @Override
  public final void postSend(long workId, ScatterList source, int immediate) {
    require(state == QueuePairState.RTS || state == QueuePairState.ERR, "post a send");
    post(sends, workId, source, immediate, maxSendBytes);
  }

  @Override
  public final void postReceive(long workId, ScatterList target) {
    require(state != QueuePairState.RESET, "post a receive");
    post(receives, workId, target, 0, maxReceiveBytes);
  }

  /**
   * Moves to ERR, unless there already. The oldest send and the oldest receive complete with these
   * statuses, and the others as flushed. On the loop.
   */
  public final void fail(WorkStatus oldestSend, WorkStatus oldestReceive) {
    if (state != QueuePairState.ERR) {
      state = QueuePairState.ERR;
      onError();
      flush(oldestSend, oldestReceive);
    }
  }

  private void post(WorkQueue queue, long workId, ScatterList list, int immediate, int maxBytes) {
    if (list.size() > spec.maxScatter() || list.totalBytes() > maxBytes) {
      throw tooLarge(list, maxBytes);
    }
    if (!queue.offer(workId, list, immediate)) {
      throw new VerbsException(
          (queue == sends ? "the send" : "the receive")
              + " queue is full: poll for completions before posting more");
    }
    if (state == QueuePairState.ERR) {
      flush(WorkStatus.FLUSHED, WorkStatus.FLUSHED);
    }
  }

  private void flush(WorkStatus oldestSend, WorkStatus oldestReceive) {
    sends.flush(oldestSend);
    receives.flush(oldestReceive);
    completions.wakeIfArmed();
  }

  private VerbsException tooLarge(ScatterList list, int maxBytes) {
    return new VerbsException(
        "a request of %d bytes in %d ranges is beyond the queue pair's %d bytes in %d: split it"
            .formatted(list.totalBytes(), list.size(), maxBytes, spec.maxScatter()));
  }

  private void require(boolean legal, String action) {
    if (!legal) {
      throw new VerbsException(
          "cannot " + action + " in " + state + ": a queue pair goes RESET, INIT, RTR, RTS");
    }
  }

  private static void checkRange(String what, int value, int max) {
    if (value < 1 || value > max) {
      throw new VerbsException(what + " must be from 1 to " + max + ", not " + value);
    }
  }
}
