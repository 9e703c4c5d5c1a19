package io.tensorferry.actors;

import io.tensorferry.actors.internal.ChannelAccess;
import io.tensorferry.actors.internal.Reason;
import org.jspecify.annotations.Nullable;

/** Made by {@link ChannelAccess}, through reflection. */
final class ChannelInternals extends ChannelAccess {
  @Override
  public Reason reason(Object event) {
    return event instanceof Channel.Answer answer
        ? answer.reason
        : ((Channel.Returned) event).reason;
  }

  @Override
  public void waitForRoom(Object send) {
    ((Send) send).outgoing.waitsForRoom = true;
  }

  @Override
  public RequestFailedException requestFailure(
      RequestFailedException.Kind kind,
      String reason,
      @Nullable CloseReason closeReason,
      boolean needsResume) {
    return new RequestFailedException(kind, reason, closeReason, needsResume);
  }
}
