package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.soft.WorkQueue;
import java.lang.invoke.VarHandle;
import org.jspecify.annotations.Nullable;

/**
 * Copies the cells of the peer's ring into one pair's receives. The peer can change any word at any
 * time, so each is read once and checked before use. On the loop.
 */
final class RingReader {
  private final WorkQueue receives;
  private final boolean waitsForReceives;
  private final @Nullable Segment arena;
  private final long ring;
  private final int ringBytes;
  private final long consumedWord;
  private final long peerFailureWord;

  private long position;
  private long published;
  private int awaitedBytes;
  private boolean hasReferences;
  private WorkStatus status = WorkStatus.SUCCESS;

  RingReader(
      WorkQueue receives,
      boolean waitsForReceives,
      @Nullable Segment arena,
      long ring,
      int ringBytes,
      long consumedWord,
      long peerFailureWord) {
    this.receives = receives;
    this.waitsForReceives = waitsForReceives;
    this.arena = arena;
    this.ring = ring;
    this.ringBytes = ringBytes;
    this.consumedWord = consumedWord;
    this.peerFailureWord = peerFailureWord;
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
      if (position - published >= ringBytes >>> 3 || (hasReferences && awaitedBytes == 0)) {
        hasReferences &= awaitedBytes != 0;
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
    boolean reference = Layout.kindOf(header) == Layout.KIND_REFERENCE;
    long source = reference ? referencedSource(offset, length) : ownSource(offset, header);
    if (source == 0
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
    receives.copyFrom(source, length);
    if (reference) {
      hasReferences = true;
      // The peer cannot revoke a reference. It fails the pair before it reuses the memory, so a
      // copy is good only if the pair had not failed by its end.
      VarHandle.acquireFence();
      if (RawMemory.getLongVolatile(peerFailureWord) != 0) {
        return refuse(WorkStatus.PEER_UNREACHABLE);
      }
    }
    position += reference ? Layout.LINE_BYTES : Layout.cellBytes(length);
    awaitedBytes = remaining - length;
    if (awaitedBytes == 0) {
      receives.complete((int) message);
    }
    return true;
  }

  /** Where the payload in a cell lies, or 0 if the cell is malformed. */
  private long ownSource(int offset, long header) {
    int length = Layout.lengthOf(header);
    boolean valid =
        Layout.kindOf(header) == Layout.KIND_BYTES
            && length <= Layout.MAX_PAYLOAD_BYTES
            && Layout.cellBytes(length) <= ringBytes - offset;
    return valid ? ring + offset + Layout.payloadOffset(length) : 0;
  }

  /** Where the bytes that a cell refers to lie, or 0 if that is outside the peer's arena. */
  private long referencedSource(int offset, int length) {
    long at = RawMemory.getLongVolatile(ring + offset + Layout.CELL_REFERENCE);
    return arena != null && length <= Layout.MAX_REFERENCE_BYTES && arena.contains(at, length)
        ? arena.address() + at
        : 0;
  }

  private boolean refuse(WorkStatus reason) {
    status = reason;
    return false;
  }
}
