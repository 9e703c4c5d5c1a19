package io.tensorferry.streams;

import io.tensorferry.actors.CloseReason;
import java.io.IOException;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A stream did not get to its end: its channel or the peer's stream failed, or one end left. */
public final class StreamFailedException extends IOException {
  private final transient @Nullable CloseReason closeReason;

  StreamFailedException(String message) {
    super(message);
    closeReason = null;
  }

  StreamFailedException(CloseReason closeReason) {
    super(closeReason.message() + (closeReason.isFailure() ? "" : " before the stream's end"));
    this.closeReason = closeReason;
  }

  /** Why the channel ended, if that is what ended the stream. */
  public Optional<CloseReason> closeReason() {
    return Optional.ofNullable(closeReason);
  }
}
