package io.tensorferry.tensors.internal.payload;

import io.tensorferry.tensors.internal.pool.Completion;
import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Where one tensor's bytes lie in a storage: in one run, or in listed runs of one size. Immutable.
 */
public final class Extent {
  private final Storage storage;
  private final long address;
  private final long runBytes;
  private final int @Nullable [] blocks;

  /** Work on a GPU that must be over before these bytes are read or written. */
  private final List<Completion> awaited;

  private final boolean plain;

  /** Most messages have one tensor, and then need no array of their own. Never changed. */
  private final Extent[] alone = {this};

  private Extent(
      Storage storage,
      long address,
      long runBytes,
      int @Nullable [] blocks,
      List<Completion> awaited) {
    this.awaited = awaited;
    plain = awaited.isEmpty() && storage.memory().gpu() == null;
    this.storage = storage;
    this.address = address;
    this.runBytes = runBytes;
    this.blocks = blocks;
  }

  public static Extent of(Storage storage, long address, long bytes) {
    return new Extent(storage, address, bytes, null, List.of());
  }

  /** A part that lies within one run. */
  public Extent range(long offset, long bytes) {
    return new Extent(storage, addressOf(offset), bytes, null, awaited);
  }

  /** The same bytes, to be touched only after this work too. */
  public Extent after(Completion work) {
    List<Completion> open =
        Stream.concat(awaited.stream(), Stream.of(work))
            .filter(each -> !each.hasSucceeded())
            .toList();
    return new Extent(storage, address, runBytes, blocks, open);
  }

  /** Blocks of a contiguous extent, by index. Takes over the array. */
  public Extent blocks(int[] indices, long blockBytes) {
    return new Extent(storage, address, blockBytes, indices, awaited);
  }

  public boolean isWritable() {
    return storage.memory().isWritable() && !storage.isSealed();
  }

  /** The positions of two extents that share a byte, or null. */
  public static int @Nullable [] findOverlap(Extent... extents) {
    record Run(long start, long end, int extent) {}
    List<Run> runs = new ArrayList<>();
    for (int i = 0; i < extents.length; i++) {
      for (int run = 0; run < extents[i].runCount(); run++) {
        long start = extents[i].runAddress(run);
        runs.add(new Run(start, start + extents[i].runBytes(), i));
      }
    }
    runs.sort(Comparator.comparingLong(Run::start));
    for (int i = 1; i < runs.size(); i++) {
      if (runs.get(i).start < runs.get(i - 1).end) {
        return new int[] {runs.get(i - 1).extent, runs.get(i).extent};
      }
    }
    return null;
  }

  /** An array of just this extent, which the caller must not change. */
  public Extent[] alone() {
    return alone;
  }

  public Storage storage() {
    return storage;
  }

  /** Null on the host. */
  public @Nullable Gpu gpu() {
    return storage.memory().gpu();
  }

  public List<Completion> awaited() {
    return awaited;
  }

  /** Whether the processor may touch it, and at once. */
  public boolean isPlain() {
    return plain;
  }

  public boolean isContiguous() {
    return blocks == null;
  }

  public int runCount() {
    return runBytes == 0 ? 0 : blocks == null ? 1 : blocks.length;
  }

  public long runBytes() {
    return runBytes;
  }

  public long runAddress(int run) {
    return blocks == null ? address : address + blocks[run] * runBytes;
  }

  /** The address of the tensor's byte at {@code offset}. */
  public long addressOf(long offset) {
    return blocks == null
        ? address + offset
        : runAddress((int) (offset / runBytes)) + offset % runBytes;
  }

  public long bytesInRunFrom(long offset) {
    return runBytes - offset % runBytes;
  }

  /** A view of a range that the caller has checked against the tensor's size. */
  public ByteBuffer view(long offset, int bytes) {
    Gpu gpu = gpu();
    if (gpu != null) {
      throw new IllegalStateException(
          "the tensor lies on "
              + gpu.name()
              + ", where the host cannot read it: copyTo() a host tensor first");
    }
    long start = address + offset;
    if (blocks != null && bytes > 0) {
      if (bytes > bytesInRunFrom(offset)) {
        throw new IllegalArgumentException(
            "a view of a block list must lie within one block of "
                + runBytes
                + " bytes: view one block, or the parent tensor");
      }
      start = addressOf(offset);
    }
    ByteBuffer view = RawMemory.view(start, bytes, storage);
    return isWritable() ? view : view.asReadOnlyBuffer().order(ByteOrder.LITTLE_ENDIAN);
  }
}
