package io.tensorferry.tensors.internal.pool;

import io.tensorferry.verbs.internal.memory.Memory;
import java.lang.ref.ReferenceQueue;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The pool's blocks of one size, cut from slabs. A large block is a slab of its own. Thread-safe.
 */
final class SizeClass {
  /** Up to this size a block shares a slab, which is small enough to be made on a loop. */
  static final long MAX_SHARED_BYTES = 256 << 10;

  private static final long MAX_SHARED_SLAB_BYTES = 1 << 20;
  private static final int BLOCKS_PER_SLAB = 256;

  final long blockBytes;
  final long slabBytes;

  private final ReferenceQueue<Storage> leaks;
  private final List<Slab> slabs = new ArrayList<>();

  /** A stack, so that the next block is the one most likely to be in the processor's cache. */
  private final ArrayDeque<Block> free = new ArrayDeque<>();

  private long blocksInUse;
  private boolean closed;

  SizeClass(long blockBytes, ReferenceQueue<Storage> leaks) {
    this.blockBytes = blockBytes;
    this.leaks = leaks;
    slabBytes =
        blockBytes > MAX_SHARED_BYTES
            ? blockBytes
            : Math.min(BLOCKS_PER_SLAB, MAX_SHARED_SLAB_BYTES / blockBytes) * blockBytes;
  }

  /** A free block, or null. */
  synchronized @Nullable Storage take() {
    Block block = free.pollLast();
    return block == null ? null : lease(block);
  }

  /** Adds a slab, of which it is known whether it has only zeros, and takes its first block. */
  synchronized Storage takeFrom(Memory memory, boolean zeroed) {
    Slab slab = new Slab(memory, (int) (slabBytes / blockBytes));
    slabs.add(slab);
    for (int i = slab.blocks.length - 1; i >= 0; i--) {
      slab.blocks[i] = new Block(slab, memory.address() + i * blockBytes, zeroed);
      free.addLast(slab.blocks[i]);
    }
    return lease(free.removeLast());
  }

  boolean free(Lease lease) {
    Block block = lease.block;
    boolean last;
    synchronized (this) {
      if (block.lease != lease) {
        return false;
      }
      block.lease = null;
      blocksInUse--;
      last = --block.slab.blocksInUse == 0 && closed;
      free.addLast(block);
    }
    if (last) {
      trim(true);
    }
    return true;
  }

  synchronized long bytesInUse() {
    return blocksInUse * blockBytes;
  }

  synchronized long bytesReserved() {
    return slabs.size() * slabBytes;
  }

  /** Gives back empty slabs: all, or those unused since the last call. Slow for large ones. */
  void trim(boolean all) {
    Set<Slab> dropped = new HashSet<>();
    synchronized (this) {
      for (Slab slab : slabs) {
        if (slab.blocksInUse == 0 && (all || !slab.used)) {
          dropped.add(slab);
        }
        slab.used = slab.blocksInUse > 0;
      }
      if (!dropped.isEmpty()) {
        slabs.removeAll(dropped);
        free.removeIf(block -> dropped.contains(block.slab));
      }
    }
    dropped.forEach(slab -> slab.memory.release());
  }

  void close() {
    synchronized (this) {
      closed = true;
    }
    trim(true);
  }

  private Storage lease(Block block) {
    Storage storage = new Storage(block.slab.memory, block.address, 1);
    block.lease = new Lease(storage, block, block.zeroed, leaks);
    block.zeroed = false;
    storage.lease = block.lease;
    block.slab.blocksInUse++;
    block.slab.used = true;
    blocksInUse++;
    return storage;
  }

  private static final class Slab {
    final Memory memory;

    /** Keeps every lease reachable, or the collector would never report it. */
    final Block[] blocks;

    int blocksInUse;
    boolean used;

    Slab(Memory memory, int blockCount) {
      this.memory = memory;
      blocks = new Block[blockCount];
    }
  }

  final class Block {
    private final Slab slab;
    private final long address;
    private @Nullable Lease lease;
    private boolean zeroed;

    private Block(Slab slab, long address, boolean zeroed) {
      this.zeroed = zeroed;
      this.slab = slab;
      this.address = address;
    }

    SizeClass owner() {
      return SizeClass.this;
    }
  }
}
