package io.tensorferry.actors.internal.send;

import io.tensorferry.actors.CopyReason;
import io.tensorferry.protocol.internal.FrameWriter;
import io.tensorferry.protocol.internal.Places;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.tensors.internal.payload.Offer;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Block;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Offers a channel's large sends to a peer that maps our slabs, and lists what that peer holds. On
 * the loop.
 *
 * <p>A block is reused only once the peer has returned it. Not even the peer's death frees it,
 * since the peer may have passed it on: the pool gives up its slab instead.
 */
final class HandOvers {
  /**
   * With `bench --work fresh`, the ring streams 8 KiB faster than a hand-over does, 32 KiB slower,
   * and this size about as fast.
   */
  private static final long MIN_BYTES = 16 << 10;

  /** Bounds the heap that a peer can take by keeping all that it gets. */
  private static final int MAX_HELD_MESSAGES = 1 << 16;

  /** Gathering more takes too long for a loop. */
  private static final long MAX_GATHERED_ON_LOOP = 256 << 10;

  private final Allocator allocator;
  private final Map<Long, List<Block>> held = new HashMap<>();
  private @Nullable String problem = "the channel is not established";

  HandOvers(Allocator allocator) {
    this.allocator = allocator;
  }

  /** Why nothing is offered, or null. */
  @Nullable String problem() {
    return problem;
  }

  void setProblem(@Nullable String why) {
    problem = why;
  }

  CopyReason reasonForSmall() {
    return problem == null ? CopyReason.SMALL : CopyReason.NOT_SHARED;
  }

  /** Finds a large send's places, if it has any. Returns what is left to do off the loop. */
  @Nullable Runnable prepare(Outgoing send, Payload payload) {
    if (problem != null || send.onGpu || send.bytes < MIN_BYTES) {
      send.copyReason = problem == null && send.onGpu ? CopyReason.NOT_IN_POOL : reasonForSmall();
      return null;
    }
    Offer offer = new Offer(payload, held.size() < MAX_HELD_MESSAGES);
    send.copyReason = reasonFor(offer.obstacle());
    if (!offer.isPossible()) {
      return null;
    }
    send.offer = offer;
    if (offer.gatheredBytes() > MAX_GATHERED_ON_LOOP) {
      return () -> send.places = offer.places(allocator);
    }
    send.places = offer.places(allocator);
    return null;
  }

  /** Adds what fits of a send's places to the frame, and says whether the peer now has all. */
  boolean writePlaces(Outgoing send, FrameWriter frame) {
    Places places = send.places;
    if (places == null) {
      return true;
    }
    send.placesWritten += frame.places(places, send.placesWritten);
    return send.placesWritten == places.count();
  }

  /** The peer has been told of a send, and from now on may take it. */
  void onAnnounced(Outgoing send) {
    Offer offer = send.offer;
    if (offer == null || offer.handedBytes() == 0) {
      return;
    }
    if (send.places == null) {
      send.copyReason = CopyReason.LIMIT;
    } else {
      held.put(send.number, offer.hold());
      send.handedBytes = offer.handedBytes();
    }
  }

  /** {@code send} is null if the message is settled. */
  void onReturn(long number, @Nullable Outgoing send, Places.Return how) {
    List<Block> blocks = held.remove(number);
    if (blocks == null) {
      throw new ProtocolException("it returned message " + number + ", which it does not hold");
    }
    for (int i = 0; i < blocks.size(); i++) {
      blocks.get(i).endHold(how == Places.Return.LOST);
    }
    if (send != null && (how == Places.Return.UNWANTED || how == Places.Return.UNABLE)) {
      send.handedBytes = 0;
      send.copyReason =
          problem != null
              ? CopyReason.NOT_SHARED
              : how == Places.Return.UNWANTED ? CopyReason.RECEIVERS_MEMORY : CopyReason.LIMIT;
    }
  }

  /** Nothing more will be returned. */
  void finish() {
    held.values().forEach(blocks -> blocks.forEach(block -> block.endHold(true)));
    held.clear();
  }

  private static CopyReason reasonFor(Offer.@Nullable Obstacle obstacle) {
    if (obstacle == null) {
      return CopyReason.SMALL;
    }
    return switch (obstacle) {
      case SMALL -> CopyReason.SMALL;
      case NOT_IN_POOL -> CopyReason.NOT_IN_POOL;
      case LIMIT -> CopyReason.LIMIT;
      case LENT -> CopyReason.LENT;
    };
  }
}
