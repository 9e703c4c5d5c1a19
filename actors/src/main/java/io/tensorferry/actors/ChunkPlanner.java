package io.tensorferry.actors;

import io.tensorferry.tensors.internal.Segments;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Region;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.memory.Memory;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Turns one direction's chunks into scatter lists, staging only what a device cannot take. On the
 * loop.
 */
final class ChunkPlanner {
  /** Chunks are not cut smaller than this just to spare a staging copy. */
  private static final int MIN_CHUNK_BYTES = 16 << 10;

  /** Half of a loop's, so that one frozen peer cannot hold up the other channels. */
  private static final int MAX_REGISTERED_BUFFERS = 2;

  private final Matrix matrix;
  private final Staging staging;
  private final boolean sending;
  private final int chunkLimitBytes;
  private final Runnable retry;
  private final ScatterList list;
  private int heldBuffers;
  private boolean queued;
  private boolean refused;

  /** {@code retry} runs when a plan that lacked a staging buffer may now succeed. */
  ChunkPlanner(Matrix matrix, boolean sending, boolean summed, Runnable retry) {
    this.matrix = matrix;
    this.staging = matrix.staging();
    this.sending = sending;
    this.retry = retry;
    chunkLimitBytes =
        Math.min(matrix.sizes().chunkBytes(), summed ? Checksums.SLICE_BYTES : Integer.MAX_VALUE);
    list = new ScatterList(matrix.maxScatter());
  }

  /** The longest chunk in which every large segment gets a scatter entry of its own. */
  int maxChunkBytes(Segments segments) {
    int limit = chunkLimitBytes;
    return Math.max(
        Math.min(limit, MIN_CHUNK_BYTES), segments.maxChunkBytes(matrix.maxScatter(), limit));
  }

  /** Work for off the loop that registers what is not yet, or null if there is none. */
  @Nullable Runnable registration(Segments segments) {
    if (!matrix.registersMemory()) {
      return null;
    }
    List<Runnable> missing = new ArrayList<>(0);
    for (int i = 0; i < segments.count(); i++) {
      Memory memory = segments.memory(i);
      for (Device device : matrix.usableDevices()) {
        if (segments.isDirect(i) && device.cachedRegion(memory) == null) {
          missing.add(() -> device.cacheRegion(memory));
        }
      }
    }
    return missing.isEmpty() ? null : () -> missing.forEach(Runnable::run);
  }

  ScatterList nothing() {
    return list.clear();
  }

  /**
   * The chunk's ranges, valid until the next call, or null if it must wait for a staging buffer.
   */
  @Nullable ScatterList plan(Chunk<?> chunk, Segments segments) {
    list.clear().setAllocated(segments.isAllocated());
    chunk.stagedCount = 0;
    long end = chunk.offset + chunk.bytes;
    long stagedFrom = -1;
    long position = chunk.offset;
    for (int segment = segments.indexAt(position); position < end; segment++) {
      long pieceEnd = Math.min(end, segments.end(segment));
      // One entry is kept back, for staging whatever follows.
      int entriesNeeded = (stagedFrom >= 0 ? 1 : 0) + (pieceEnd == end ? 1 : 2);
      boolean fits =
          segments.isDirect(segment) && list.size() + entriesNeeded <= matrix.maxScatter();
      Region region = fits ? chunk.pair.device.cachedRegion(segments.memory(segment)) : null;
      if (region != null && region != Region.REFUSED) {
        if (stagedFrom >= 0 && !stage(chunk, stagedFrom, position)) {
          return null;
        }
        stagedFrom = -1;
        list.add(
            segments.addressOf(segment, position), (int) (pieceEnd - position), region.localKey());
      } else if (stagedFrom < 0) {
        stagedFrom = position;
      }
      position = pieceEnd;
    }
    return stagedFrom < 0 || stage(chunk, stagedFrom, end) ? list : null;
  }

  /**
   * Ends a round of planning, and gives up this channel's place in the line for a buffer if it
   * needs none.
   */
  void endRound() {
    if (queued && !refused) {
      staging.forget(sending, retry);
    }
    queued = refused;
    refused = false;
  }

  void release(Chunk<?> chunk) {
    if (chunk.buffer != null) {
      chunk.buffer.release();
      chunk.buffer = null;
      heldBuffers--;
    }
  }

  private boolean stage(Chunk<?> chunk, long from, long to) {
    if (chunk.buffer == null) {
      if (heldBuffers == MAX_REGISTERED_BUFFERS && matrix.registersMemory()) {
        return false;
      }
      chunk.buffer = staging.take(chunk.bytes, sending, retry);
      if (chunk.buffer == null) {
        refused = true;
        return false;
      }
      heldBuffers++;
    }
    if (chunk.staged == null) {
      chunk.staged = new int[matrix.maxScatter() + 1];
    }
    int start = (int) (from - chunk.offset);
    chunk.staged[chunk.stagedCount++] = start;
    chunk.staged[chunk.stagedCount++] = (int) (to - chunk.offset);
    list.add(
        chunk.buffer.address() + start,
        (int) (to - from),
        chunk.buffer.localKey(chunk.pair.device));
    return true;
  }
}
