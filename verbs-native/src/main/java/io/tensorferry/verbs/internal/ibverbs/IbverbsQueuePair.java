package io.tensorferry.verbs.internal.ibverbs;

import io.tensorferry.verbs.internal.CompletionHandler;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.security.SecureRandom;
import org.jspecify.annotations.Nullable;

/**
 * A reliable-connected queue pair.
 *
 * <p>Once it has failed, nothing more goes to the device, because Soft-RoCE does not flush what is
 * posted in ERR. The device flushes what it has, and {@link #settle} completes the rest after that.
 * A device that cannot be trusted to flush has its pair destroyed first, since a completion says
 * that the memory is free.
 */
final class IbverbsQueuePair implements QueuePair {
  private static final SecureRandom RANDOM = new SecureRandom();

  private final IbverbsDevice device;
  private final IbverbsCompletionQueue completions;
  private final DataPath dataPath;
  private final int maxScatter;
  private final WorkQueue sends;
  private final WorkQueue receives;
  private final PairHandle handle;
  private final int psn = RANDOM.nextInt(Port.MAX_24_BITS + 1);
  private volatile QueuePairState state = QueuePairState.RESET;
  private int maxMessageBytes;

  // Set by any thread, and acted on by the loop.
  private volatile @Nullable WorkStatus alarm;
  private volatile boolean fatal;

  private boolean destroying;
  private boolean causeReported;

  /** {@code index} is the pair's place among those of its completion queue. */
  IbverbsQueuePair(
      IbverbsDevice device, IbverbsCompletionQueue completions, QueuePairSpec spec, int index) {
    this.device = device;
    this.completions = completions;
    dataPath = device.adapter.dataPath;
    maxScatter = spec.maxScatter();
    maxMessageBytes = device.port.maxMessageBytes();
    MemoryCap cap = completions.cap;
    sends = new WorkQueue(cap, spec.sendDepth(), maxScatter, Abi.SendWr.SIZE, 2L * index);
    receives = new WorkQueue(cap, spec.receiveDepth(), maxScatter, Abi.RecvWr.SIZE, 2L * index + 1);
    handle = new PairHandle(device.adapter, completions.pointer(), spec);
  }

  @Override
  public QueuePairState state() {
    return state;
  }

  @Override
  public QueuePairAddress address() {
    Port port = device.port;
    return new QueuePairAddress(
        port.lid(),
        port.gid().bytes(),
        handle.number,
        psn,
        port.mtu(),
        port.maxMessageBytes(),
        new byte[0]);
  }

  @Override
  public void toInit() {
    move(QueuePairState.RESET, QueuePairState.INIT, device.port.toInit());
  }

  @Override
  public void toReadyToReceive(QueuePairAddress peer) {
    move(
        QueuePairState.INIT,
        QueuePairState.RTR,
        device.port.toReadyToReceive(peer, device.settings));
    maxMessageBytes = Math.min(maxMessageBytes, peer.maxMessageBytes());
  }

  @Override
  public void toReadyToSend() {
    int retries = device.adapter.retryCount(device.settings.retryCount());
    move(
        QueuePairState.RTR,
        QueuePairState.RTS,
        Port.toReadyToSend(psn, device.settings.timeout(), retries));
  }

  @Override
  public void toError() {
    if (state == QueuePairState.RESET) {
      throw new VerbsException("a queue pair in RESET cannot move to ERR");
    }
    fail();
  }

  @Override
  public void postSend(long workId, ScatterList source, int immediate) {
    if (state != QueuePairState.RTS && state != QueuePairState.ERR) {
      throw new VerbsException("a send needs a queue pair in RTS, and this one is in " + state);
    }
    if (source.totalBytes() > maxMessageBytes) {
      throw new VerbsException(
          "a send of "
              + source.totalBytes()
              + " bytes is above the limit of "
              + maxMessageBytes
              + ": cut it into chunks");
    }
    if (admit(sends, workId, source)) {
      long request = sends.addToChain(source);
      boolean inline = source.size() > 0 && source.totalBytes() <= handle.inlineBytes;
      RawMemory.putInt(request + Abi.SendWr.OPCODE, Abi.IBV_WR_SEND_WITH_IMM);
      RawMemory.putInt(
          request + Abi.SendWr.SEND_FLAGS,
          Abi.IBV_SEND_SIGNALED | (inline ? Abi.IBV_SEND_INLINE : 0));
      RawMemory.putInt(request + Abi.SendWr.IMM_DATA, Integer.reverseBytes(immediate));
    }
  }

  @Override
  public void postReceive(long workId, ScatterList target) {
    if (state == QueuePairState.RESET) {
      throw new VerbsException("a receive needs a queue pair in INIT, and this one is in RESET");
    }
    if (admit(receives, workId, target)) {
      receives.addToChain(target);
    }
  }

  @Override
  public void submit() {
    // Receives first: a send may tell the peer that they are there. Either failure leaves it
    // unclear how much of the chain the device took, so the pair is given up.
    if (receives.hasChain()
        && dataPath.postReceive(handle.pointer, receives.takeChain(), receives.refusedOut()) != 0) {
      alarmFatally();
      fail();
    }
    if (sends.hasChain()
        && dataPath.postSend(handle.pointer, sends.takeChain(), sends.refusedOut()) != 0) {
      alarmFatally();
      fail();
    }
  }

  /** Reports one of the device's completions. On the loop. */
  void complete(
      boolean receive, WorkStatus status, int bytes, int immediate, CompletionHandler handler) {
    WorkQueue queue = receive ? receives : sends;
    if (!queue.isWithDevice()) {
      return; // The pair was destroyed, and settle() has reported this request.
    }
    long workId = queue.complete();
    if (status == WorkStatus.SUCCESS) {
      handler.onCompletion(workId, status, bytes, immediate);
    } else {
      fail();
      handler.onCompletion(workId, explain(status), 0, 0);
    }
    if (state == QueuePairState.ERR && queue.isOldestOurs()) {
      completions.settleSoon();
    }
  }

  /** Acts on an alarm, and completes what the device will not. Returns how many. On the loop. */
  int settle(CompletionHandler handler) {
    if (alarm != null && state != QueuePairState.RESET) {
      fail();
    }
    if (state != QueuePairState.ERR) {
      return 0;
    }
    if (handle.isDestroyed()) {
      sends.reclaim();
      receives.reclaim();
    } else if (fatal && !destroying) {
      destroying = true;
      device.inBackground(
          () -> {
            handle.destroy();
            completions.alert();
          });
    }
    return flush(sends, handler) + flush(receives, handler);
  }

  /** Fails the pair, which the device will flush. Any thread. */
  void alarm(WorkStatus cause) {
    alarm = cause;
    completions.alert();
  }

  /** Fails the pair without the device's help. Any thread. */
  void alarmFatally() {
    if (!fatal) {
      fatal = true;
      alarm(WorkStatus.DEVICE_ERROR);
    }
  }

  boolean isAt(long pointer) {
    return handle.pointer == pointer && !handle.isDestroyed();
  }

  boolean completesOn(long queuePointer) {
    return completions.pointer() == queuePointer;
  }

  /** Off the loop. */
  boolean isOnDeadPort(int port) {
    return device.port.number() == port && handle.isPortDown(port);
  }

  /** Off the loop. Later posts are accepted, but reach no native code and never complete. */
  void destroy() {
    state = QueuePairState.ERR;
    sends.destroy();
    receives.destroy();
    handle.destroy();
  }

  private void move(QueuePairState from, QueuePairState to, Port.Transition transition) {
    if (state != from) {
      throw new VerbsException("a queue pair in " + state + " cannot move to " + to);
    }
    int error = handle.modify(transition);
    if (error != 0) {
      throw new VerbsException(
          "ibv_modify_qp to " + to + " on " + device.name(),
          error,
          to == QueuePairState.RTR
              ? "check that GID "
                  + device.port.gid().index()
                  + " has a route to the peer's, or set tensorferry.ibverbs.gid-index"
              : "check the settings under tensorferry.ibverbs, and `dmesg`");
    }
    state = to;
    if (alarm != null) {
      completions.alert(); // One that came in RESET has had to wait.
    }
  }

  /** Takes a request on, and returns whether it is for the device. */
  private boolean admit(WorkQueue queue, long workId, ScatterList list) {
    if (list.size() > maxScatter) {
      throw new VerbsException(
          "a work request has " + list.size() + " ranges, and this queue pair takes " + maxScatter);
    }
    if (queue.isFull()) {
      throw new VerbsException("the work queue is full: wait for a completion");
    }
    if (queue.isChainFull()) {
      submit();
    }
    queue.remember(workId);
    if (state == QueuePairState.ERR) {
      completions.settleSoon();
      return false;
    }
    return true;
  }

  private void fail() {
    if (state == QueuePairState.ERR) {
      return;
    }
    state = QueuePairState.ERR;
    sends.dropChain();
    receives.dropChain();
    completions.alert();
    // Also when the device has failed the pair itself: moving it again makes Soft-RoCE flush what
    // we posted before we knew.
    device.inBackground(
        () -> {
          if (handle.modify(Port.toError()) != 0) {
            alarmFatally();
          }
        });
  }

  private int flush(WorkQueue queue, CompletionHandler handler) {
    // Bounded, since the handler may post again each time.
    int count = 0;
    for (int limit = queue.outstanding(); count < limit && queue.isOldestOurs(); count++) {
      handler.onCompletion(queue.complete(), explain(WorkStatus.FLUSHED), 0, 0);
    }
    return count;
  }

  /** An alarm has no completion of its own, so the first flushed request carries its cause. */
  private WorkStatus explain(WorkStatus failure) {
    WorkStatus cause = failure == WorkStatus.FLUSHED ? (causeReported ? null : alarm) : failure;
    if (cause == null) {
      return WorkStatus.FLUSHED;
    }
    causeReported = true;
    return cause;
  }
}
