package io.tensorferry.actors.direct;

import io.tensorferry.actors.CloseReason;
import java.io.IOException;

/**
 * A channel could not be opened, has failed, or closed before the peer had everything. It holds no
 * memory, and is safe on any thread.
 */
public final class ChannelClosedException extends IOException {
  private final transient CloseReason reason;

  ChannelClosedException(CloseReason reason, long undelivered) {
    super(reason.message() + (undelivered == 0 ? "" : "; undelivered sends: " + undelivered));
    this.reason = reason;
  }

  public CloseReason reason() {
    return reason;
  }
}
