package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.internal.BootstrapMessage.Terms;
import io.tensorferry.protocol.internal.Frames;
import io.tensorferry.tensors.internal.payload.Segments;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * One channel's CRC32C. A sum rides in its send's immediate, so it needs no record of its own and
 * is repeated with whatever is sent again. On the loop.
 */
final class Checksums {
  /** A chunk is summed in one go, and a turn starts no further one past this. */
  static final int SLICE_BYTES = 1 << 20;

  private final CRC32C crc = new CRC32C();
  private final ByteBuffer view = RawMemory.view(0, 0, this);

  /** What arrived is not what was sent. */
  static final class Mismatch extends RuntimeException {
    Mismatch(String what, Pair pair) {
      super(
          what
              + " failed its checksum on "
              + pair.device.name()
              + ": check the path and both hosts' memory, and that nothing writes to a tensor"
              + " while it is being sent or received");
    }
  }

  /** What an end with these settings lists among its features. */
  static List<String> features(ChannelSettings settings) {
    return settings.checksums
        ? List.of(Frames.CHECKSUM_FEATURE, Frames.CHECKSUM_REQUIRED_FEATURE)
        : List.of(Frames.CHECKSUM_FEATURE);
  }

  /** Ends the channel if this end requires checksums and the peer cannot make them. */
  static void checkPeer(ChannelContext context, Terms peer) {
    if (context.settings.checksums && !peer.features().contains(Frames.CHECKSUM_FEATURE)) {
      context.end(
          CloseReason.Kind.INCOMPATIBLE,
          "one end requires checksums and the other cannot make them:"
              + " turn tensorferry.channel.checksums off");
    }
  }

  /** Null unless either end requires them. */
  static @Nullable Checksums agreed(ChannelSettings settings, Terms peer) {
    return settings.checksums || peer.features().contains(Frames.CHECKSUM_REQUIRED_FEATURE)
        ? new Checksums()
        : null;
  }

  int of(long address, int bytes) {
    crc.reset();
    crc.update(RawMemory.aim(view, address, bytes));
    return (int) crc.getValue();
  }

  /**
   * The sum of a chunk's bytes: in the tensors if the host can read those, to cover staging too.
   */
  int of(Chunk<?> chunk, Segments segments) {
    if (chunk.route != Chunk.Route.HOST) {
      return of(requireNonNull(chunk.buffer).address(), chunk.bytes);
    }
    crc.reset();
    long end = chunk.offset + chunk.bytes;
    long position = chunk.offset;
    for (int segment = segments.indexAt(position); position < end; segment++) {
      int piece = (int) (Math.min(end, segments.end(segment)) - position);
      crc.update(RawMemory.aim(view, segments.addressOf(segment, position), piece));
      position += piece;
    }
    Reference.reachabilityFence(segments);
    return (int) crc.getValue();
  }
}
