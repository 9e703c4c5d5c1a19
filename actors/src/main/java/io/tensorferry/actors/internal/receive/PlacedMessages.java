package io.tensorferry.actors.internal.receive;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.internal.scope.ChannelScope;
import io.tensorferry.protocol.internal.Places;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.payload.PeerPayload;
import io.tensorferry.tensors.internal.payload.Segments;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Budget;
import io.tensorferry.verbs.internal.PeerMemory;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.MemoryException;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/**
 * The further steps of a message that lies in its sender's slabs: it is taken as it lies, or copied
 * from there. Whenever that cannot be, it loses its places and comes in chunks. On the loop.
 */
final class PlacedMessages {
  /** About how much one turn copies, so that other channels of the loop get theirs. */
  private static final int SLICE_BYTES = 256 << 10;

  /** With this much to copy, the bytes will have left the core's cache before they are used. */
  private static final long PAST_CACHE_BYTES = 4 << 20;

  private final ChannelScope scope;
  private final Allocator allocator;
  private final PeerMemory peer;
  private final Returns returns;
  private final Inbound inbound;
  private final ArrayDeque<Incoming> copying = new ArrayDeque<>(0);
  private boolean unreachable;

  /** Where the copy of the first message has got to. */
  private int place;

  private long doneInPlace;

  PlacedMessages(
      ChannelScope scope, Allocator allocator, PeerMemory peer, Returns returns, Inbound inbound) {
    this.scope = scope;
    this.allocator = allocator;
    this.peer = peer;
    this.returns = returns;
    this.inbound = inbound;
  }

  /**
   * Says true if the message now has a {@link Incoming#source}, or no places. Otherwise {@code
   * later} runs in a later turn, once that is so or the message is over.
   */
  boolean map(Incoming message, boolean toKeep, Runnable later) {
    PeerPayload source =
        new PeerPayload(allocator.peerSlabs(), peer, requireNonNull(message.places), toKeep);
    message.source = source;
    if (unreachable) {
      forget(message, Places.Return.UNABLE);
      return true;
    }
    if (source.map(false)) {
      return true;
    }
    // The job has it meanwhile.
    message.source = null;
    scope.jobs.attempt(
        () -> source.map(true),
        failure -> {
          message.source = source;
          if (failure != null || message.isOver()) {
            onNotMapped(message, failure);
          }
          later.run();
        });
    return false;
  }

  /** Turns a mapped message into tensors, whose close returns it. */
  Payload take(Incoming message, Budget budget, long charge) {
    Payload payload =
        requireNonNull(message.source)
            .take(message.descriptor, returns.borrow(message.number), allocator, budget, charge);
    message.source = null;
    message.places = null;
    return payload;
  }

  /** Starts to copy a mapped message to its segments. */
  void copy(Incoming message) {
    copying.addLast(message);
  }

  /** Copies a turn's worth, and returns how many pieces that was. */
  int copySlice() {
    int pieces = 0;
    for (int left = SLICE_BYTES; left > 0 && !copying.isEmpty(); pieces++) {
      Incoming message = copying.getFirst();
      PeerPayload source = message.source;
      if (source != null && place < source.count()) {
        left -= copyPiece(message, source, left);
      }
      if (source == null || place == source.count()) {
        copying.removeFirst();
        place = 0;
        doneInPlace = 0;
        // If the sender has given up, the channel is about to end, and nothing may overtake this.
        if (source != null && peer.isStillLending()) {
          forget(message, Places.Return.UNWANTED);
          inbound.onCopied(message);
        }
      }
    }
    if (pieces > 0) {
      scope.wake();
    }
    return pieces;
  }

  /** Lets go of a message's places, if it has any. */
  void forget(Incoming message, Places.Return how) {
    if (message.source != null) {
      message.source.release();
      message.source = null;
    }
    if (message.places != null && !message.places.areLent()) {
      returns.add(message.number, how);
    }
    message.places = null;
  }

  /** Unmaps what only this channel may have needed. */
  void finish() {
    copying.clear();
    if (peer.problem() == null) {
      scope.loop.offLoop(() -> allocator.peerSlabs().trim(peer.process()));
    }
  }

  private int copyPiece(Incoming message, PeerPayload source, int maxBytes) {
    Segments target = requireNonNull(message.segments);
    int bytes = (int) Math.min(maxBytes, source.bytes(place) - doneInPlace);
    long from = source.address(place) + doneInPlace;
    boolean pastCache =
        target.isAllocated()
            && copying.size() * message.descriptor.payloadBytes() >= PAST_CACHE_BYTES;
    target.forEachPiece(
        message.receivedBytes,
        bytes,
        (memory, to, at, piece) -> peer.copy(from + at, to, piece, pastCache));

    doneInPlace += bytes;
    if (doneInPlace == source.bytes(place)) {
      place++;
      doneInPlace = 0;
    }
    inbound.onPieceCopied(message, bytes);
    return bytes;
  }

  // The files of a message that is over may be closed, which says nothing of later ones.
  private void onNotMapped(Incoming message, @Nullable RuntimeException failure) {
    if (failure instanceof VerbsException && !message.isOver()) {
      unreachable = true;
      returns.cannotMap(String.valueOf(failure.getMessage()));
    } else if (failure != null
        && !(failure instanceof VerbsException || failure instanceof MemoryException)) {
      scope.crash(failure);
    }
    forget(message, Places.Return.UNABLE);
  }
}
