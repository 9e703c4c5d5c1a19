package io.tensorferry.verbs.internal.soft;

import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.memory.StreamingCopy;
import java.util.Arrays;

/**
 * The unfinished requests of one send or receive queue, oldest first, and a cursor through the
 * oldest one's bytes. It grows to the most that it has held, and then allocates nothing. Callers
 * check {@link #isEmpty}, and never pass the end of a request. On the loop.
 */
public final class WorkQueue {
  /** With this much queued, the bytes will have left the core's cache before they are used. */
  private static final long STREAMING_BACKLOG_BYTES = 4 << 20;

  // A request is: work id; total bytes and immediate; first entry and entry count; and 1 if its
  // memory is allocated.
  private static final int REQUEST_WORDS = 4;
  // An entry is: address; length.
  private static final int ENTRY_WORDS = 2;

  private final PendingCompletions completions;
  private final int id;
  private final int depth;

  // Both rings are indexed by counters that only rise, masked on use.
  private long[] requests = new long[4 * REQUEST_WORDS];
  private int requestMask = 3;
  private int head;
  private int tail;
  private long[] entries = new long[4 * ENTRY_WORDS];
  private int entryMask = 3;
  private int entryHead;
  private int entryTail;

  private int cursorEntry;
  private int cursorOffset;
  private int doneBytes;
  private long streamingBacklogBytes = Long.MAX_VALUE;

  WorkQueue(PendingCompletions completions, int depth) {
    this.completions = completions;
    this.id = completions.addQueue();
    this.depth = depth;
  }

  public boolean isEmpty() {
    return head == tail;
  }

  public int size() {
    return tail - head;
  }

  /** The length of a request. Here and below, 0 is the oldest. */
  public int totalBytes(int request) {
    return (int) (requests[slot(request) + 1] >>> 32);
  }

  public int immediate(int request) {
    return (int) requests[slot(request) + 1];
  }

  public int entryCount(int request) {
    return (int) requests[slot(request) + 2];
  }

  public long entryAddress(int request, int entry) {
    return entries[entrySlot(request, entry)];
  }

  public int entryLength(int request, int entry) {
    return (int) entries[entrySlot(request, entry) + 1];
  }

  /** How much of the oldest request lies behind the cursor. */
  public int doneBytes() {
    return doneBytes;
  }

  public int remainingBytes() {
    return totalBytes(0) - doneBytes;
  }

  /** Where the cursor is. Defined only while bytes remain. */
  public long address() {
    return entries[(cursorEntry & entryMask) * ENTRY_WORDS] + cursorOffset;
  }

  /** How many bytes follow {@link #address} without a gap. Defined only while bytes remain. */
  public int contiguousBytes() {
    return (int) entries[(cursorEntry & entryMask) * ENTRY_WORDS + 1] - cursorOffset;
  }

  /** Moves the cursor, across entries if need be. */
  public void advance(int bytes) {
    for (int left = bytes; left > 0; ) {
      left -= step(left);
    }
  }

  /**
   * Until this call no copy streams, so {@link StreamingCopy} maps no code on this queue's account.
   */
  public void allowStreaming() {
    streamingBacklogBytes = STREAMING_BACKLOG_BYTES;
  }

  /** Whether the oldest request is safe for a {@link StreamingCopy}, and worth one. */
  public boolean mayStream() {
    return requests[slot(0) + 3] != 0 && (long) size() * totalBytes(0) >= streamingBacklogBytes;
  }

  /** Copies the bytes at the cursor to {@code target}, and moves the cursor past them. */
  public void copyTo(long target, int bytes, boolean streams) {
    for (int copied = 0; copied < bytes; ) {
      long source = address();
      int run = step(bytes - copied);
      copy(source, target + copied, run, streams);
      copied += run;
    }
  }

  /** Fills the bytes at the cursor from {@code source}, and moves the cursor past them. */
  public void copyFrom(long source, int bytes) {
    boolean streams = mayStream();
    for (int copied = 0; copied < bytes; ) {
      long target = address();
      int run = step(bytes - copied);
      copy(source + copied, target, run, streams);
      copied += run;
    }
  }

  /** Completes the oldest request as a success, with {@link #doneBytes} as its length. */
  public void complete(int immediate) {
    finish(WorkStatus.SUCCESS, immediate);
  }

  /** Completes every request: the oldest with this status, the others as flushed. */
  void flush(WorkStatus oldest) {
    for (WorkStatus status = oldest; !isEmpty(); status = WorkStatus.FLUSHED) {
      finish(status, 0);
    }
  }

  /** Returns false, and changes nothing, if the queue is full. */
  boolean offer(long workId, ScatterList list, int immediate) {
    if (!completions.tryReserve(id, depth)) {
      return false;
    }
    int count = list.size();
    if (tail - head > requestMask) {
      requests = doubled(requests);
      requestMask = 2 * requestMask + 1;
    }
    while (entryTail - entryHead + count > entryMask + 1) {
      entries = doubled(entries);
      entryMask = 2 * entryMask + 1;
    }
    int at = (tail++ & requestMask) * REQUEST_WORDS;
    requests[at] = workId;
    requests[at + 1] = pack((int) list.totalBytes(), immediate);
    requests[at + 2] = pack(entryTail, count);
    requests[at + 3] = list.isAllocated() ? 1 : 0;
    for (int i = 0; i < count; i++) {
      int entry = (entryTail++ & entryMask) * ENTRY_WORDS;
      entries[entry] = list.address(i);
      entries[entry + 1] = list.length(i);
    }
    return true;
  }

  /** A ring laid twice end to end: every counter finds its old element under the wider mask. */
  static long[] doubled(long[] ring) {
    long[] wider = Arrays.copyOf(ring, 2 * ring.length);
    System.arraycopy(ring, 0, wider, ring.length, ring.length);
    return wider;
  }

  static long pack(int high, int low) {
    return (long) high << 32 | Integer.toUnsignedLong(low);
  }

  private static void copy(long from, long to, int bytes, boolean streams) {
    if (streams) {
      StreamingCopy.copy(from, to, bytes);
    } else {
      RawMemory.copy(from, to, bytes);
    }
  }

  private int step(int wanted) {
    int run = contiguousBytes();
    if (wanted < run) {
      run = wanted;
      cursorOffset += run;
    } else {
      cursorEntry++;
      cursorOffset = 0;
    }
    doneBytes += run;
    return run;
  }

  private void finish(WorkStatus status, int immediate) {
    int at = (head++ & requestMask) * REQUEST_WORDS;
    completions.add(id, requests[at], status, doneBytes, immediate);
    entryHead += (int) requests[at + 2];
    cursorEntry = entryHead;
    cursorOffset = 0;
    doneBytes = 0;
  }

  private int slot(int request) {
    return ((head + request) & requestMask) * REQUEST_WORDS;
  }

  private int entrySlot(int request, int entry) {
    return (((int) (requests[slot(request) + 2] >>> 32) + entry) & entryMask) * ENTRY_WORDS;
  }
}
