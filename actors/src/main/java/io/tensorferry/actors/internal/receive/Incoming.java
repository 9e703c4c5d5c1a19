package io.tensorferry.actors.internal.receive;

import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.stats.FlightEvents;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.NicRuns;
import io.tensorferry.protocol.internal.Places;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.payload.PeerPayload;
import io.tensorferry.tensors.internal.payload.Segments;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.memory.RawMemory;
import org.jspecify.annotations.Nullable;

/** One message, from the peer's record until it is delivered or dropped. On the loop. */
public final class Incoming {
  enum Stage {
    /** Waits for a posted buffer, or for the answer to its offer. */
    UNDECIDED,
    WAITING_FOR_BUDGET,
    /** Its memory is being allocated, mapped or registered, off the loop. */
    PREPARING,
    RECEIVING,
    COMPLETE,
    DELIVERED,
    DROPPED
  }

  long number;
  public Descriptor descriptor;
  long windowCost;
  boolean confirm;

  Stage stage = Stage.UNDECIDED;
  Loop.Timer timer = Loop.Timer.NONE;
  @Nullable ReceiveBuffers buffers;
  @Nullable Payload target;
  Reason dropReason = Reason.NONE;
  @Nullable Prefaulter prefaulter;
  FlightEvents.@Nullable Span span;

  /** Its part of the {@link HeapAllowance}, until it is settled. */
  long heapBytes;

  /**
   * Where a small or parked message's bytes are, until they are copied to the target. Otherwise 0.
   */
  long inlineAddress;

  /** Holds a small or pushed message that arrives before it has a target. */
  @Nullable Storage parked;

  /** Whether its one chunk comes without a grant. */
  boolean pushed;

  /** Where it lies in its sender's slabs, until it is taken, copied or asked for in chunks. */
  @Nullable Places places;

  @Nullable PeerPayload source;

  int maxChunkBytes;
  @Nullable Segments segments;

  /** The NICs nearest to the GPUs at either end. */
  NicRuns senderNics = NicRuns.NONE;

  NicRuns ownNics = NicRuns.NONE;

  /** Whether a NIC has written any of it straight into a GPU's memory. */
  boolean needsFlush;

  /** For the receiver's own work on the target. */
  Loop.Timer workWait = Loop.Timer.NONE;

  long grantedBytes;
  long receivedBytes;

  /** Posted receives and off-loop jobs, any of which may still touch the target. */
  int openUses;

  Incoming(long number, Descriptor descriptor, long windowCost, boolean confirm) {
    this.number = number;
    this.descriptor = descriptor;
    this.windowCost = windowCost;
    this.confirm = confirm;
  }

  /** Makes a small message that was delivered as it arrived stand for the next small one. */
  Incoming reuse(long number, Descriptor descriptor, long windowCost, boolean confirm) {
    this.number = number;
    this.descriptor = descriptor;
    this.windowCost = windowCost;
    this.confirm = confirm;
    stage = Stage.UNDECIDED;
    span = null;
    return this;
  }

  boolean isOver() {
    return stage == Stage.DELIVERED || stage == Stage.DROPPED;
  }

  /** Copies a small message out of its frame, unless that is done. */
  Storage park(Allocator allocator) {
    if (parked == null) {
      parked = allocator.allocate(descriptor.payloadBytes());
      RawMemory.copy(inlineAddress, parked.address(), descriptor.payloadBytes());
      inlineAddress = parked.address();
    }
    return parked;
  }

  void forgetInlineBytes() {
    inlineAddress = 0;
    if (parked != null) {
      parked.release();
      parked = null;
    }
  }
}
