package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.soft.WorkQueue;

/**
 * Copies the cells of the peer's ring into one pair's receives. The peer can change any word at any
 * time, so each is read once and checked before use. On the loop.
 */
final class RingReader {
  private final WorkQueue receives;
  private final boolean waitsForReceives;

  private final long ring;
  private final int ringBytes;
  private final long consumedWord;

  private long position;
  private long published;
  private int awaitedBytes;

  private WorkStatus status = WorkStatus.SUCCESS;

  RingReader(
      WorkQueue receives, boolean waitsForReceives, long ring, int ringBytes, long consumedWord) {

    this.receives = receives;
    this.waitsForReceives = waitsForReceives;

    this.ring = ring;
    this.ringBytes = ringBytes;
    this.consumedWord = consumedWord;
  }

  /** Why a cell was refused, or SUCCESS while none has been. */
  WorkStatus status() {
    return status;
  }

  /** The position up to which the writer has been told that it may reuse the ring. */
  long published() {
    return published;
  }

  boolean hasCell() {
    long header = RawMemory.getLongVolatile(ring + (position & (ringBytes - 1)));
    return Layout.stampOf(header) == Layout.stamp(position);
  }

  boolean awaitsReceive() {
    return waitsForReceives && receives.isEmpty();
  }

  /** Takes cells until the budget, the cells or the receives run out, or one is refused. */
  void read(int budgetBytes) {
    for (int left = budgetBytes; left > 0 && !awaitsReceive(); ) {
      int offset = (int) position & (ringBytes - 1);
      long header = RawMemory.getLongVolatile(ring + offset);
      if (Layout.stampOf(header) != Layout.stamp(position) || !take(offset, header)) {
        return;
      }
      left -= Layout.lengthOf(header) + Layout.LINE_BYTES;
      // A writer waits only with over half the ring in use, so holding back an eighth is safe.
      if (position - published >= ringBytes >>> 3) {

        publish();
      }
    }
  }

  void publish() {
    published = position;
    RawMemory.putLongRelease(consumedWord, position);
  }

  private boolean take(int offset, long header) {
    // Volatile, so that the compiler may not read it again after the checks.
    long message = RawMemory.getLongVolatile(ring + offset + Layout.CELL_MESSAGE);
    int remaining = (int) (message >>> 32);
    int length = Layout.lengthOf(header);
    if (Layout.kindOf(header) != Layout.KIND_BYTES
        || length > Layout.MAX_PAYLOAD_BYTES
        || Layout.cellBytes(length) > ringBytes - offset
        || length > remaining
        || (length == 0 && remaining != 0)
        || (awaitedBytes != 0 && remaining != awaitedBytes)) {
      return refuse(WorkStatus.PEER_ERROR);
    }
    if (receives.isEmpty()) {
      return refuse(WorkStatus.NO_RECEIVE);
    }
    if (remaining > receives.remainingBytes()) {
      return refuse(WorkStatus.TOO_LONG);
    }
    receives.copyFrom(ring + offset + Layout.payloadOffset(length), length);
    position += Layout.cellBytes(length);
    awaitedBytes = remaining - length;
    if (awaitedBytes == 0) {
      receives.complete((int) message);
    }
    return true;
  }

  private boolean refuse(WorkStatus reason) {
    status = reason;
    return false;
  }
}
