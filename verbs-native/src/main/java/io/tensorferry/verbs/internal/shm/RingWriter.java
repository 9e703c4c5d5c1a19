package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.memory.Mman;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.soft.WorkQueue;

/**
 * Cuts one pair's sends into the cells of our ring. A send that lies in the arena goes as
 * references, and completes once the peer has read past them. On the loop.
 */
final class RingWriter {
  /** Below this, a copy is cheaper than waiting for the peer. */
  private static final int MIN_REFERENCED_BYTES = 8 << 10;

  /** A power of two. */
  private static final int MAX_REFERENCED_SENDS = 64;

  private final StoreChoice stores = new StoreChoice(System::nanoTime);
  private final WorkQueue sends;
  private final Link link;
  private final long ring;
  private final int ringBytes;
  private final int pieceBytes;
  private final long consumedWord;

  // Invariant: knownConsumed <= position <= knownConsumed + ringBytes.
  private long position;
  private long knownConsumed;
  private long trimmedAt;
  private boolean corrupt;

  // The oldest `referenced` sends are published, and end at these positions.
  private final long[] referenceEnds = new long[MAX_REFERENCED_SENDS];
  private int firstReference;
  private int referenced;

  RingWriter(WorkQueue sends, Link link, long ring, int ringBytes, long consumedWord) {
    this.sends = sends;
    this.link = link;
    this.ring = ring;
    this.ringBytes = ringBytes;
    this.pieceBytes = Math.min(Layout.MAX_PAYLOAD_BYTES, ringBytes / 4);
    this.consumedWord = consumedWord;
  }

  /** Whether the peer has claimed a position that it cannot have reached. */
  boolean isCorrupt() {
    return corrupt;
  }

  /** Publishes cells until the budget, the room or the sends run out. Returns whether it did. */
  boolean write(int budgetBytes) {
    long start = position;
    if (referenced > 0) {
      completeReferenced();
    }
    while (referenced < sends.size() && position - start < budgetBytes) {
      int cells = referenceCells(referenced);
      // Sends complete in order, so a copy waits for the references before it.
      if (!(cells > 0 ? writeReferences(cells) : referenced == 0 && writePiece())) {
        break;
      }
    }
    return position != start;
  }

  /** Gives the ring's pages back if it has been used and is now empty. */
  void trim() {
    // A page of zeros would show the stamp 0.
    if (position != trimmedAt
        && Layout.stamp(position) != 0
        && readConsumed()
        && knownConsumed == position) {
      trimmedAt = position;
      Mman.madvise(ring, ringBytes, Mman.MADV_REMOVE);
    }
  }

  private boolean writePiece() {
    int offset = (int) position & (ringBytes - 1);
    int remaining = sends.remainingBytes();
    int length = Math.min(remaining, Math.min(pieceBytes, Layout.payloadRoom(ringBytes - offset)));
    long next = position + Layout.cellBytes(length);
    if (!hasRoom(next)) {
      return false;
    }
    sends.copyTo(
        ring + offset + Layout.payloadOffset(length),
        length,
        sends.mayStream() && stores.streams(length));
    publish(Layout.KIND_BYTES, length, remaining, sends.immediate(0), next);
    if (length == remaining) {
      sends.complete(0);
    }
    return true;
  }

  /** How many cells a send takes as references, or 0 if it must be copied. */
  private int referenceCells(int request) {
    long bytes = sends.totalBytes(request);
    if (bytes < MIN_REFERENCED_BYTES || (request == 0 && sends.doneBytes() > 0)) {
      return 0;
    }
    Arena arena = link.arenaThatPeerReads();
    int cells = 0;
    for (int entry = 0; entry < sends.entryCount(request); entry++) {
      int length = sends.entryLength(request, entry);
      if (arena == null || arena.offsetOf(sends.entryAddress(request, entry), length) < 0) {
        return 0;
      }
      cells += (length + Layout.MAX_REFERENCE_BYTES - 1) / Layout.MAX_REFERENCE_BYTES;
    }
    return cells * Layout.LINE_BYTES <= ringBytes / 4 ? cells : 0;
  }

  private boolean writeReferences(int cells) {
    Arena arena = link.arenaThatPeerReads();
    if (arena == null
        || referenced == MAX_REFERENCED_SENDS
        || !hasRoom(position + (long) cells * Layout.LINE_BYTES)) {
      return false;
    }
    int remaining = sends.totalBytes(referenced);
    for (int entry = 0; entry < sends.entryCount(referenced); entry++) {
      int entryBytes = sends.entryLength(referenced, entry);
      long offset = arena.offsetOf(sends.entryAddress(referenced, entry), entryBytes);
      for (int done = 0; done < entryBytes; done += Layout.MAX_REFERENCE_BYTES) {
        int length = Math.min(entryBytes - done, Layout.MAX_REFERENCE_BYTES);
        RawMemory.putLong(
            ring + (position & (ringBytes - 1)) + Layout.CELL_REFERENCE, offset + done);
        publish(
            Layout.KIND_REFERENCE,
            length,
            remaining,
            sends.immediate(referenced),
            position + Layout.LINE_BYTES);
        remaining -= length;
      }
    }
    referenceEnds[(firstReference + referenced++) & (MAX_REFERENCED_SENDS - 1)] = position;
    return true;
  }

  private void completeReferenced() {
    while (referenced > 0
        && (referenceEnds[firstReference] <= knownConsumed
            || (readConsumed() && referenceEnds[firstReference] <= knownConsumed))) {
      firstReference = (firstReference + 1) & (MAX_REFERENCED_SENDS - 1);
      referenced--;
      sends.complete(0);
    }
  }

  private void publish(int kind, int length, int remaining, int immediate, long next) {
    long cell = ring + (position & (ringBytes - 1));
    spoilFalseStamp(next);
    RawMemory.putLong(
        cell + Layout.CELL_MESSAGE, (long) remaining << 32 | Integer.toUnsignedLong(immediate));
    RawMemory.putLongRelease(cell, Layout.header(Layout.stamp(position), kind, length));
    position = next;
  }

  private boolean hasRoom(long next) {
    return next - knownConsumed <= ringBytes
        || (readConsumed() && next - knownConsumed <= ringBytes);
  }

  private boolean readConsumed() {
    long consumed = RawMemory.getLongVolatile(consumedWord);
    if (consumed < knownConsumed || consumed > position) {
      corrupt = true;
      return false;
    }
    knownConsumed = consumed;
    return true;
  }

  // The reader looks at `next` as soon as it has this cell, and old payload there may equal the
  // stamp that it expects. Clearing the word every time would cost both sides a cache miss. In a
  // full ring the word is an unread header, whose stamp is a lap behind and so is left alone.
  private void spoilFalseStamp(long next) {
    long word = ring + (next & (ringBytes - 1));
    int stamp = Layout.stamp(next);
    if (Layout.stampOf(RawMemory.getLong(word)) == stamp) {
      RawMemory.putLong(word, Layout.header(~stamp, 0, 0));
    }
  }
}
