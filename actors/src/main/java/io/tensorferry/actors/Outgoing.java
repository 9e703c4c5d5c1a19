package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.Loop;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.payload.Segments;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** One send, from its command to its answer. Once told to a channel, on its loop. */
final class Outgoing {
  final long bytes;
  final boolean onGpu;

  @Nullable ActorRef<? super Channel.Answer> replyTo;
  @Nullable Object token;
  @Nullable Duration deadline;
  boolean confirm;

  /** Null once the bytes are no longer needed. */
  @Nullable Payload payload;

  @Nullable Outbound owner;
  Loop.Timer timer = Loop.Timer.NONE;
  ChannelStatistics.@Nullable Trace trace;

  /** The message's number once the peer has been told of it. */
  long number = -1;

  long windowCost;

  /** Set for a message that goes in chunks. */
  @Nullable Segments segments;

  /** Whether it may still have to wait for its sender's work on a GPU. */
  boolean heldBack;

  Loop.@Nullable Timer workWait;

  /** Whether it was a GPU's failure, not the sender, that set the {@link #cancelReason}. */
  boolean failed;

  boolean registering;
  int openChunks;
  long postedBytes;

  /** Whether somebody waits on this send, so that its lack of progress is a stall. */
  boolean awaited;

  @Nullable String cancelReason;
  @Nullable Outcome verdict;
  String reason = "";
  boolean answered;

  Outgoing(Payload payload) {
    this.payload = payload;
    bytes = payload.descriptor().payloadBytes();
    heldBack = !payload.isPlain();
    onGpu = heldBack && payload.isOnGpu();
  }

  /** Whether the reason in its answer is its sender's own cancel or deadline. */
  boolean wasTakenBack(String answeredReason) {
    return !failed && answeredReason.equals(cancelReason);
  }

  boolean isStopped() {
    return cancelReason != null || verdict != null;
  }

  /** Whether the peer cannot have the whole message. */
  boolean isIncomplete() {
    return number < 0 || (segments != null && postedBytes < bytes);
  }

  void releaseMemory() {
    if (payload != null) {
      payload.release();
      payload = null;
    }
  }

  void tell(Audience audience, Outcome outcome, String why) {
    if (replyTo != null) {
      replyTo.tell(new Channel.Answer(audience.channel(), token, outcome, why));
    } else if (outcome != Outcome.SENT && outcome != Outcome.DELIVERED) {
      audience.handler().tell(new Channel.Answer(audience.channel(), null, outcome, why));
    }
  }
}
