package io.tensorferry.actors.internal.chunk;

import static java.util.Objects.requireNonNull;

import io.tensorferry.tensors.internal.payload.Segments;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.zip.CRC32C;

/**
 * One channel's CRC32C. A sum rides in its send's immediate, so it needs no record of its own and
 * is repeated with whatever is sent again. On the loop.
 */
public final class Checksums {
  /** A chunk is summed in one go, and a turn starts no further one past this. */
  public static final int SLICE_BYTES = 1 << 20;

  private final CRC32C crc = new CRC32C();
  private final ByteBuffer view = RawMemory.view(0, 0, this);

  public int of(long address, int bytes) {
    crc.reset();
    crc.update(RawMemory.aim(view, address, bytes));
    return (int) crc.getValue();
  }

  /**
   * The sum of a chunk's bytes: in the tensors if the host can read those, to cover staging too.
   */
  public int of(Chunk<?> chunk, Segments segments) {
    if (chunk.route != Chunk.Route.HOST) {
      return of(requireNonNull(chunk.buffer).address(), chunk.bytes);
    }
    crc.reset();
    segments.forEachPiece(
        chunk.offset,
        chunk.bytes,
        (memory, address, at, bytes) -> crc.update(RawMemory.aim(view, address, bytes)));
    Reference.reachabilityFence(segments);
    return (int) crc.getValue();
  }
}
