package io.tensorferry.verbs.internal.soft;

import io.tensorferry.verbs.internal.CompletionHandler;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.WorkStatus;
import java.util.Arrays;

/** Completions that wait for the next poll of one completion queue. On the loop. */
@SuppressWarnings("EnumOrdinal") // A status is packed into a number only inside this class.
public final class PendingCompletions {
  private static final WorkStatus[] STATUSES = WorkStatus.values();

  // Each completion is: work id; bytes and immediate; queue and status. It holds no reference,
  // since storing one would cost a collector barrier.
  private static final int WORDS = 3;

  private final FabricContext context;
  private long[] words = new long[8 * WORDS];
  private int mask = 7;
  private int head;
  private int tail;
  private boolean armed;

  // Per work queue, the requests posted and not yet reported: as on a NIC, only a poll frees a
  // slot.
  private int[] outstanding = new int[0];

  public PendingCompletions(FabricContext context) {
    this.context = context;
  }

  public boolean isEmpty() {
    return head == tail;
  }

  /**
   * Reports the completions that were waiting at the call, and returns how many. Those that the
   * handler causes wait for the next call, so a handler that posts for ever cannot hold the loop.
   */
  public int drain(CompletionHandler handler) {
    int end = tail;
    int reported = 0;
    while (end - head > 0) {
      int at = (head++ & mask) * WORDS;
      long result = words[at + 1];
      long origin = words[at + 2];
      outstanding[(int) (origin >>> 32)]--;
      reported++;
      handler.onCompletion(words[at], STATUSES[(int) origin], (int) (result >>> 32), (int) result);
    }
    return reported;
  }

  /** Lets the next {@link #wakeIfArmed} through. A queue pair's failure calls that. */
  public void arm() {
    armed = true;
  }

  /** Schedules the fabric's wake, once per {@link #arm}. It never runs inside this call. */
  public void wakeIfArmed() {
    if (disarm()) {
      context.poller().execute(context.wake());
    }
  }

  /** Returns whether the queue was armed, for a callback on the loop that will run wake itself. */
  public boolean disarm() {
    boolean was = armed;
    armed = false;
    return was;
  }

  int addQueue() {
    outstanding = Arrays.copyOf(outstanding, outstanding.length + 1);
    return outstanding.length - 1;
  }

  boolean tryReserve(int queue, int depth) {
    if (outstanding[queue] >= depth) {
      return false;
    }
    outstanding[queue]++;
    return true;
  }

  void add(int queue, long workId, WorkStatus status, int bytes, int immediate) {
    if (tail - head > mask) {
      words = WorkQueue.doubled(words);
      mask = 2 * mask + 1;
    }
    int at = (tail++ & mask) * WORDS;
    words[at] = workId;
    words[at + 1] = WorkQueue.pack(bytes, immediate);
    words[at + 2] = WorkQueue.pack(queue, status.ordinal());
  }
}
