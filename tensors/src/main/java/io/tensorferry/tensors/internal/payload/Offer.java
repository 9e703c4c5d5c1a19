package io.tensorferry.tensors.internal.payload;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.internal.Places;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Block;
import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.memory.MemoryException;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.memory.SharedFile;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * How a payload can reach a process that maps our slabs. A tensor is handed over if nobody here can
 * write to it any more, and otherwise lent, for the receiver to copy. A message goes one way as a
 * whole, so its few tensors that cannot are first copied together into a block that can.
 */
public final class Offer {
  /** Each hop costs every process on the way some heap, until the last one closes the message. */
  private static final int MAX_HOPS = 256;

  /** At most this part of a payload is copied so that the rest need not be. */
  private static final int GATHERED_SHARE = 4;

  /** Why a tensor cannot be handed over. */
  public enum Obstacle {
    SMALL,
    NOT_IN_POOL,
    LIMIT,
    LENT
  }

  private final Payload payload;
  private final @Nullable Obstacle[] obstacles;
  private final List<Block> blocks = new ArrayList<>(1);
  private @Nullable Obstacle obstacle;
  private long blockedBytes;
  private long unsharedBytes;
  private @Nullable Storage gathered;

  /** Of the latest place. */
  private @Nullable Storage lastStorage;

  private long lastEnd;

  /** The payload lies on the host. Unless {@code mayGive}, it is lent at most. */
  public Offer(Payload payload, boolean mayGive) {
    this.payload = payload;
    obstacles = new Obstacle[payload.descriptor().count()];
    Map<Storage, Share> shares = obstacles.length == 1 ? null : shares(payload);
    long largest = 0;
    for (int i = 0; i < obstacles.length; i++) {
      Extent extent = payload.extent(i);
      long bytes = bytesOf(i);
      Share share =
          shares == null
              ? new Share(1, bytes, false)
              : requireNonNull(shares.get(extent.storage()));
      obstacles[i] = bytes == 0 ? null : obstacleTo(i, share, mayGive);
      if (obstacles[i] != null) {
        blockedBytes += bytes;
        unsharedBytes += fileOf(extent.storage()) == null ? bytes : 0;
        obstacle = bytes > largest ? obstacles[i] : obstacle;
        largest = Math.max(largest, bytes);
      }
    }
  }

  /** Whether the receiver can have the message as it lies, or copy it from there. */
  public boolean isPossible() {
    return isSmallPart(unsharedBytes);
  }

  /** What need not be copied at all. If that is nothing, the message is lent. */
  public long handedBytes() {
    return isSmallPart(blockedBytes) ? payload.descriptor().payloadBytes() - blockedBytes : 0;
  }

  /** That of the largest tensor that has one. */
  public @Nullable Obstacle obstacle() {
    return obstacle;
  }

  /** How much {@link #places} copies. */
  public long gatheredBytes() {
    long end = 0;
    for (int i = 0; blockedBytes > 0 && i < obstacles.length; i++) {
      end = isGathered(i) ? Payload.aligned(end, payload.descriptor().spec(i)) + bytesOf(i) : end;
    }
    return end;
  }

  /** Null if the pool or the protocol has no room for them. Call it once. */
  public @Nullable Places places(Allocator pool) {
    long gatheredBytes = gatheredBytes();
    if (gatheredBytes > 0 && !allocateGathered(pool, gatheredBytes)) {
      return null;
    }
    Places places = new Places();
    long end = 0;
    for (int i = 0; i < obstacles.length && places.count() <= Places.MAX_COUNT; i++) {
      Extent extent = payload.extent(i);
      Places.Kind kind =
          handedBytes() == 0
              ? Places.Kind.LENT
              : extent.storage().isSealed() ? Places.Kind.SEALED : Places.Kind.GIVEN;
      end = isGathered(i) ? Payload.aligned(end, payload.descriptor().spec(i)) : end;
      for (int run = 0; run < extent.runCount(); run++) {
        if (isGathered(i)) {
          Storage target = requireNonNull(gathered);
          RawMemory.copy(extent.runAddress(run), target.address() + end, extent.runBytes());
          add(places, target, target.address() + end, extent.runBytes(), kind);
          end += extent.runBytes();
        } else {
          add(places, extent.storage(), extent.runAddress(run), extent.runBytes(), kind);
        }
      }
    }
    return places.count() <= Places.MAX_COUNT ? places : null;
  }

  /** Keeps the blocks behind the places from being reused, until each one's hold is ended. */
  public List<Block> hold() {
    for (int i = 0; i < blocks.size(); i++) {
      blocks.get(i).hold();
    }
    return blocks;
  }

  public void release() {
    if (gathered != null) {
      gathered.release();
      gathered = null;
    }
  }

  private @Nullable Obstacle obstacleTo(int tensor, Share share, boolean mayGive) {
    Extent extent = payload.extent(tensor);
    Storage storage = extent.storage();
    Block block = storage.block();
    if (block != null && block.hops() == 0 && block.bytes() < Allocator.MIN_SHARED_BYTES) {
      return Obstacle.SMALL;
    }
    if (block == null || !block.isMeantToBeShared()) {
      return Obstacle.NOT_IN_POOL;
    }
    boolean unchanging =
        storage.isSealed()
            || (extent.isWritable()
                && !share.overlaps
                && payload.isOnlyUserOf(storage, share.references));
    // A small part would keep the whole block alive, which no budget of the receiver's would count.
    if (!unchanging
        || 2 * share.bytes < block.bytes()
        || !extent.isContiguous()
        || !Payload.isAligned(extent.addressOf(0), payload.descriptor().spec(tensor))) {
      return Obstacle.LENT;
    }
    return mayGive && fileOf(storage) != null && block.hops() < MAX_HOPS ? null : Obstacle.LIMIT;
  }

  private boolean isGathered(int tensor) {
    return obstacles[tensor] != null
        && (handedBytes() > 0 || fileOf(payload.extent(tensor).storage()) == null);
  }

  private boolean allocateGathered(Allocator pool, long bytes) {
    try {
      gathered = pool.allocate(Math.max(bytes, Allocator.MIN_SHARED_BYTES));
      return fileOf(gathered) != null;
    } catch (MemoryException e) {
      return false;
    }
  }

  private void add(Places places, Storage storage, long address, long bytes, Places.Kind kind) {
    Block block = requireNonNull(storage.block());
    if (storage == lastStorage && address == lastEnd && kind == places.kind(places.count() - 1)) {
      places.extendLast(bytes);
    } else {
      SharedFile file = requireNonNull(fileOf(storage));
      long offset = address - storage.memory().address();
      places.add(file.id(), file.descriptor(), offset, bytes, kind, block.hops());
    }
    if (storage != lastStorage) {
      blocks.add(block);
    }
    lastStorage = storage;
    lastEnd = address + bytes;
  }

  private long bytesOf(int tensor) {
    return payload.descriptor().spec(tensor).byteSize();
  }

  private boolean isSmallPart(long bytes) {
    return bytes * GATHERED_SHARE <= payload.descriptor().payloadBytes();
  }

  private static @Nullable SharedFile fileOf(Storage storage) {
    SharedFile file = storage.memory().sharedFile();
    return file == null || file.descriptor() == SharedFile.NO_DESCRIPTOR ? null : file;
  }

  private static Map<Storage, Share> shares(Payload payload) {
    Map<Storage, List<Extent>> extents = new HashMap<>();
    for (int i = 0; i < payload.descriptor().count(); i++) {
      Extent extent = payload.extent(i);
      extents.computeIfAbsent(extent.storage(), storage -> new ArrayList<>(1)).add(extent);
    }
    Map<Storage, Share> shares = new HashMap<>(extents.size());
    extents.forEach((storage, all) -> shares.put(storage, Share.of(all)));
    return shares;
  }

  /**
   * What a payload has of one storage.
   *
   * @param overlaps whether two of its tensors would, handed over, change each other
   */
  private record Share(int references, long bytes, boolean overlaps) {
    static Share of(List<Extent> extents) {
      long bytes = 0;
      for (Extent extent : extents) {
        bytes += extent.runCount() * extent.runBytes();
      }
      boolean overlaps =
          extents.size() > 1 && Extent.findOverlap(extents.toArray(new Extent[0])) != null;
      return new Share(extents.size(), bytes, overlaps);
    }
  }
}
