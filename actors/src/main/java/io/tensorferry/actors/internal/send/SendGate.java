package io.tensorferry.actors.internal.send;

import io.tensorferry.actors.internal.config.ChannelLimits;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.scope.Reason.Cause;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Decides which sends a channel takes. Once one finds the queue full, or is lost with its
 * connection, all are refused until a resume, so that the receiver never sees a gap.
 *
 * <p>It decides in the sender's thread and ahead of the mailbox, so that sends which wait for the
 * loop count too. The loop gives their room back without taking the lock.
 */
public final class SendGate {
  /** By default a channel queues this fraction of the memory cap, and of the heap. */
  private static final int SHARE = 8;

  private static final long DEFAULT_MAX_BYTES = 64L << 30;
  private static final Reason TOO_MANY = queueFull("max-queued-sends");
  private static final Reason TOO_LARGE = queueFull("max-queued-bytes");
  private static final Reason TOO_MUCH_HEAP = queueFull("max-queued-heap");
  public static final Reason CLOSING = Reason.of("the channel is closing");
  public static final Reason AFTER_LOSS =
      new Reason(
          Cause.REFUSED,
          "an earlier send was lost with its connection: resume() the channel to go on");

  public final Undelivered undelivered = new Undelivered();

  private final int maxSends;
  private final long maxBytes;
  private final long maxHeapBytes;

  /** Null if {@code max-queued-bytes} is set, which replaces the share of the cap. */
  private final @Nullable MemoryCap cap;

  private final Count sends = new Count();
  private final Count bytes = new Count();
  private final Count pooledBytes = new Count();
  private final Count heapBytes = new Count();
  private @Nullable Reason refusal;
  private boolean closed;

  /** Written on the loop, under the lock. */
  private int losses;

  public SendGate(ChannelLimits limits, MemoryCap cap) {
    maxSends = limits.queuedSends();
    maxBytes = limits.queuedBytes() == 0 ? DEFAULT_MAX_BYTES : limits.queuedBytes();
    maxHeapBytes =
        limits.queuedHeap() == 0 ? Runtime.getRuntime().maxMemory() / SHARE : limits.queuedHeap();
    this.cap = limits.queuedBytes() == 0 ? cap : null;
  }

  /** Counts the send in, or says why it is refused. Any thread. */
  public synchronized @Nullable Reason admit(Outgoing send) {
    // By the loop's last known counts first, since reading its own costs a cache miss.
    if (refusal == null && !send.waitsForRoom && ifFull(send) != null) {
      refusal = lookAgain(send);
    }
    if (refusal == null) {
      send.gate = this;
      send.lossesBefore = losses;
      sends.taken++;
      bytes.taken += send.admittedBytes;
      pooledBytes.taken += send.pooledBytes;
      heapBytes.taken += send.heapBytes;
      return null;
    }
    // Refused here too, since another thread's send can still reach the mailbox before the close.
    if (closed) {
      return CLOSING;
    }
    undelivered.addRefused();
    return refusal;
  }

  /** The send no longer waits in the queue. On the loop, once. */
  void onLeftQueue() {
    sends.giveBack(1);
  }

  /** The channel no longer holds the send's message. On the loop, once. */
  void onReleased(Outgoing send) {
    bytes.giveBack(send.admittedBytes);
    pooledBytes.giveBack(send.pooledBytes);
    heapBytes.giveBack(send.heapBytes);
  }

  /** A send was lost with its connection. On the loop, before its sender is told. */
  public synchronized void onLoss() {
    losses++;
    refusal = AFTER_LOSS;
    undelivered.addRefused();
  }

  /**
   * Whether a send that was admitted would overtake one lost since, and so is refused. On the loop.
   */
  public boolean refusesAfterLoss(Outgoing send) {
    if (send.lossesBefore == losses) {
      return false;
    }
    synchronized (this) {
      if (refusal != null) {
        undelivered.addRefused();
      }
    }
    return true;
  }

  /** Any thread. */
  public synchronized void resume() {
    if (!closed) {
      refusal = null;
      undelivered.onResume();
    }
  }

  /** A close was told, after which a resume does nothing. Any thread. */
  public synchronized void close() {
    closed = true;
  }

  public synchronized boolean needsResume() {
    return refusal != null && !closed;
  }

  private @Nullable Reason lookAgain(Outgoing send) {
    sends.refresh();
    bytes.refresh();
    pooledBytes.refresh();
    heapBytes.refresh();
    return ifFull(send);
  }

  // The shares look only at what waits, so a huge send is also taken behind a few small ones.
  private @Nullable Reason ifFull(Outgoing send) {
    if (sends.used() >= maxSends) {
      return TOO_MANY;
    }
    if ((bytes.used() > 0 && bytes.used() + send.admittedBytes > maxBytes)
        || (cap != null && !cap.covers(SHARE * pooledBytes.used()))) {
      return TOO_LARGE;
    }
    return heapBytes.used() >= maxHeapBytes ? TOO_MUCH_HEAP : null;
  }

  private static Reason queueFull(String setting) {
    return new Reason(
        Cause.REFUSED,
        "the send queue was full (tensorferry.channel."
            + setting
            + "): wait for answers, then resume() the channel");
  }

  /** What senders have taken, under the lock, and what the loop has given back. */
  private static final class Count {
    private final AtomicLong givenBack = new AtomicLong();
    private long knownGivenBack;
    long taken;

    long used() {
      return taken - knownGivenBack;
    }

    void refresh() {
      knownGivenBack = givenBack.get();
    }

    void giveBack(long amount) {
      givenBack.setRelease(givenBack.getPlain() + amount);
    }
  }
}
