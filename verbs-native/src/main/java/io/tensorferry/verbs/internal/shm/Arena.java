package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.SecureRandom;
import java.util.BitSet;
import org.jspecify.annotations.Nullable;

/**
 * A sparse memfd that holds the pool's middle-sized slabs, so that a peer can copy from a tensor
 * itself instead of through a ring. We never hand it over: a peer gets in only if the kernel lets
 * it open our descriptors, and such a process could read the file without being told. Thread-safe.
 */
final class Arena {
  static final String NAME = "tensorferry-pool";
  static final long BYTES = 4L << 30;

  /** Each slab gets one cell. Larger slabs gain more from huge pages, which a memfd lacks. */
  static final long CELL_BYTES = 2 << 20;

  /** The mapping, which each slab keeps reachable. */
  private final Memory mapping;

  private final long nonce;
  private final BitSet usedCells = new BitSet();
  private int fd;

  private Arena(int fd, Segment segment, long nonce) {
    this.fd = fd;
    this.nonce = nonce;
    mapping = Memory.adoptMapping(segment.address(), BYTES, true);
    RawMemory.putLong(segment.address(), nonce);
    usedCells.set(0);
  }

  /** Null where the system does not allow it. */
  static @Nullable Arena create(SecureRandom random) {
    int fd = Libc.NONE;
    try {
      // With strict overcommit, a page that a memfd cannot get raises SIGBUS rather than an error.
      if (Files.readAllLines(Path.of("/proc/sys/vm/overcommit_memory")).contains("2")) {
        return null;
      }
      fd = Segment.newFile(NAME);
      return new Arena(fd, Segment.create(fd, BYTES), random.nextLong());
    } catch (IOException | VerbsException e) {
      Libc.discard(fd);
      return null;
    }
  }

  /** Null if there is no room. */
  synchronized @Nullable Memory allocate(long bytes) {
    int cell = usedCells.nextClearBit(0);
    if (bytes >= CELL_BYTES || cell >= BYTES / CELL_BYTES) {
      return null;
    }
    usedCells.set(cell);
    // Reused only once unreachable, like any mapping, so that a stale view stays in its own slab.
    return mapping.sharedPart(cell * CELL_BYTES, bytes, () -> free(cell));
  }

  /** Where in the file a range lies, or -1 if it does not. */
  long offsetOf(long address, int bytes) {
    long offset = address - mapping.address();
    return offset >= 0 && offset <= BYTES - bytes ? offset : -1;
  }

  /** Says in a segment's header where the peer can find this arena. */
  synchronized void advertise(Segment own) {
    RawMemory.putLong(own.address() + Layout.ARENA_FD, fd + 1L);
    RawMemory.putLong(own.address() + Layout.ARENA_NONCE, nonce);
  }

  /** Slabs stay valid. */
  synchronized void close() {
    fd = Libc.discard(fd);
  }

  private synchronized void free(int cell) {
    usedCells.clear(cell);
  }
}
