package io.tensorferry.tensors.internal.payload;

import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.lang.ref.Reference;
import java.util.Arrays;

/** A payload as a row of address ranges, with neighbours merged: what chunks are cut from. */
public final class Segments {
  /** A smaller segment is cheaper to copy through a staging buffer than to list. */
  public static final int MIN_DIRECT_BYTES = 4096;

  private final long[] addresses;
  private final long[] ends;
  private final Memory[] memories;
  private int count;
  private boolean allocated = true;
  private boolean onGpu;

  /** Takes one part of a range, which lies in one segment. */
  public interface PieceVisitor {
    /** {@code offset} counts from the start of the range. */
    void visit(Memory memory, long address, int offset, int bytes);
  }

  public Segments(Payload payload) {
    int tensors = payload.descriptor().count();
    int runs = 0;
    for (int i = 0; i < tensors; i++) {
      runs = Math.addExact(runs, payload.extent(i).runCount());
    }
    addresses = new long[runs];
    ends = new long[runs];
    memories = new Memory[runs];
    for (int i = 0; i < tensors; i++) {
      Extent extent = payload.extent(i);
      for (int run = 0; run < extent.runCount(); run++) {
        add(extent.storage().memory(), extent.runAddress(run), extent.runBytes());
      }
    }
  }

  /** The first bytes of one storage. */
  public Segments(Storage storage, long bytes) {
    addresses = new long[1];
    ends = new long[1];
    memories = new Memory[1];
    add(storage.memory(), storage.address(), bytes);
  }

  /** Whether every segment lies in {@linkplain Memory#isAllocated allocated} memory. */
  public boolean isAllocated() {
    return allocated;
  }

  /** Whether any segment lies on a GPU, where the processor must not touch it. */
  public boolean isOnGpu() {
    return onGpu;
  }

  public int count() {
    return count;
  }

  /** Where a segment starts among the message's concatenated bytes. */
  public long start(int segment) {
    return segment == 0 ? 0 : ends[segment - 1];
  }

  public long end(int segment) {
    return ends[segment];
  }

  public Memory memory(int segment) {
    return memories[segment];
  }

  /** Whether a device should read or write the segment where it lies. */
  public boolean isDirect(int segment) {
    return end(segment) - start(segment) >= MIN_DIRECT_BYTES;
  }

  /** The segment that holds the message's byte at {@code offset}. */
  public int indexAt(long offset) {
    int found = Arrays.binarySearch(ends, 0, count, offset);
    return found >= 0 ? found + 1 : -found - 1;
  }

  /** The address of the message's byte at {@code offset}, which lies in that segment. */
  public long addressOf(int segment, long offset) {
    return addresses[segment] + offset - start(segment);
  }

  /**
   * The longest chunk, up to {@code limit}, that needs at most {@code maxScatter} entries wherever
   * it starts. A run of small segments is one entry.
   */
  public int maxChunkBytes(int maxScatter, int limit) {
    if (count <= maxScatter) {
      return limit;
    }
    long[] starts = new long[count + 1];
    int entries = 0;
    for (int i = 0; i < count; i++) {
      if (i == 0 || isDirect(i) || isDirect(i - 1)) {
        starts[entries++] = start(i);
      }
    }
    // A chunk reaches one entry too many only by covering all those between its first and last.
    long longest = limit;
    for (int i = 1; i + maxScatter - 1 < entries; i++) {
      longest = Math.min(longest, starts[i + maxScatter - 1] - starts[i]);
    }
    return (int) longest;
  }

  public void forEachPiece(long offset, int bytes, PieceVisitor visitor) {
    long position = offset;
    for (int segment = indexAt(offset); position < offset + bytes; segment++) {
      int piece = (int) (Math.min(offset + bytes, ends[segment]) - position);
      visitor.visit(
          memories[segment], addressOf(segment, position), (int) (position - offset), piece);
      position += piece;
    }
    Reference.reachabilityFence(this);
  }

  /**
   * Copies a range of the message, all on the host, to {@code flat} if {@code outward}, else fills
   * it from there.
   */
  public void copy(long offset, int bytes, long flat, boolean outward) {
    forEachPiece(
        offset,
        bytes,
        (memory, own, at, piece) ->
            RawMemory.copy(outward ? own : flat + at, outward ? flat + at : own, piece));
  }

  private void add(Memory memory, long address, long bytes) {
    int last = count - 1;
    if (last >= 0 && memories[last] == memory && addressOf(last, ends[last]) == address) {
      ends[last] += bytes;
      return;
    }
    allocated &= memory.isAllocated();
    onGpu |= memory.gpu() != null;
    addresses[count] = address;
    memories[count] = memory;
    ends[count] = start(count) + bytes;
    count++;
  }
}
