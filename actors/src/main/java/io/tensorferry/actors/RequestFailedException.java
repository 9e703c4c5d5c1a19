package io.tensorferry.actors;

import java.io.IOException;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A request will get no reply. It holds no memory, and is safe on any thread. */
public final class RequestFailedException extends IOException {
  /** The causes. Later releases may add some. */
  public enum Kind {
    /** The peer's handler never got the request, so asking again is safe. */
    NOT_SENT,
    /** The peer answered with {@link Requests#fail}. */
    FAILED_BY_PEER,
    /** The channel ended before the reply. The peer may have acted on the request. */
    CHANNEL_CLOSED,
    /** The channel does not report to the {@link Asker#handler}, so any reply went elsewhere. */
    WRONG_HANDLER
  }

  private final Kind kind;
  private final String reason;
  private final boolean needsResume;
  private final transient @Nullable CloseReason closeReason;

  RequestFailedException(
      Kind kind, String reason, @Nullable CloseReason closeReason, boolean needsResume) {
    super(kind + ": " + reason);
    this.kind = kind;
    this.needsResume = needsResume;
    this.reason = reason;
    this.closeReason = closeReason;
  }

  public Kind kind() {
    return kind;
  }

  /** One printable line for people: for {@link Kind#FAILED_BY_PEER}, the peer's own words. */
  public String reason() {
    return reason;
  }

  /** For {@link Kind#CHANNEL_CLOSED}, why: empty only if the handler stopped first. */
  public Optional<CloseReason> closeReason() {
    return Optional.ofNullable(closeReason);
  }

  /**
   * Whether the channel refuses every send and request until it is {@linkplain Channel#resume
   * resumed}.
   */
  public boolean needsResume() {
    return needsResume;
  }
}
