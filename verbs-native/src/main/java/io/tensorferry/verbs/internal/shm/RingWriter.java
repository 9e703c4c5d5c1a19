package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.soft.WorkQueue;

/** Cuts one pair's sends into the cells of our ring. On the loop. */
final class RingWriter {
  private final WorkQueue sends;
  private final long ring;
  private final int ringBytes;
  private final int pieceBytes;
  private final long consumedWord;

  // Invariant: knownConsumed <= position <= knownConsumed + ringBytes.
  private long position;
  private long knownConsumed;
  private boolean corrupt;

  RingWriter(WorkQueue sends, long ring, int ringBytes, long consumedWord) {
    this.sends = sends;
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
    while (!sends.isEmpty() && position - start < budgetBytes) {
      int offset = (int) position & (ringBytes - 1);
      int remaining = sends.remainingBytes();
      int length =
          Math.min(remaining, Math.min(pieceBytes, Layout.payloadRoom(ringBytes - offset)));
      long next = position + Layout.cellBytes(length);
      if (next - knownConsumed > ringBytes && !findRoom(next)) {
        break;
      }
      long cell = ring + offset;
      spoilFalseStamp(next);
      sends.copyTo(cell + Layout.payloadOffset(length), length);
      RawMemory.putLong(
          cell + Layout.CELL_MESSAGE,
          (long) remaining << 32 | Integer.toUnsignedLong(sends.immediate(0)));
      RawMemory.putLongRelease(
          cell, Layout.header(Layout.stamp(position), Layout.KIND_BYTES, length));
      position = next;
      if (length == remaining) {
        sends.complete(0);
      }
    }
    return position != start;
  }

  private boolean findRoom(long next) {
    long consumed = RawMemory.getLongVolatile(consumedWord);
    if (consumed < knownConsumed || consumed > position) {
      corrupt = true;
      return false;
    }
    knownConsumed = consumed;
    return next - consumed <= ringBytes;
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
