package io.tensorferry.tensors.internal;

import io.tensorferry.verbs.internal.memory.RawMemory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * Where one tensor's bytes lie in a storage: in one run, or in listed runs of one size. Immutable.
 */
public final class Extent {
  private final Storage storage;
  private final long address;
  private final long runBytes;
  private final int @Nullable [] blocks;

  /** Most messages have one tensor, and then need no array of their own. Never changed. */
  private final Extent[] alone = {this};

  private Extent(Storage storage, long address, long runBytes, int @Nullable [] blocks) {
    this.storage = storage;
    this.address = address;
    this.runBytes = runBytes;
    this.blocks = blocks;
  }

  public static Extent of(Storage storage, long address, long bytes) {
    return new Extent(storage, address, bytes, null);
  }

  /** Part of a contiguous extent. */
  public Extent range(long offset, long bytes) {
    return of(storage, address + offset, bytes);
  }

  /** Blocks of a contiguous extent, by index. Takes over the array. */
  public Extent blocks(int[] indices, long blockBytes) {
    return new Extent(storage, address, blockBytes, indices);
  }

  /** An array of just this extent, which the caller must not change. */
  public Extent[] alone() {
    return alone;
  }

  public Storage storage() {
    return storage;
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

  /** A view of a range that the caller has checked against the tensor's size. */
  public ByteBuffer view(long offset, int bytes) {
    long start = address + offset;
    if (blocks != null && bytes > 0) {
      if (offset % runBytes + bytes > runBytes) {
        throw new IllegalArgumentException(
            "a view of a block list must lie within one block of "
                + runBytes
                + " bytes: view one block, or the parent tensor");
      }
      start = runAddress((int) (offset / runBytes)) + offset % runBytes;
    }
    ByteBuffer view = RawMemory.view(start, bytes, storage);
    return storage.memory().isWritable()
        ? view
        : view.asReadOnlyBuffer().order(ByteOrder.LITTLE_ENDIAN);
  }
}
