package io.tensorferry.actors.direct;

import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.internal.scope.Reason;
import java.io.IOException;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * One transfer did not succeed, and the channel no longer uses its memory. The channel goes on
 * unless there is a {@link #closeReason}. Safe on any thread.
 */
public final class TransferFailedException extends IOException {
  private final Outcome outcome;
  private final boolean needsResume;
  private final transient @Nullable CloseReason closeReason;

  TransferFailedException(Outcome outcome, Reason reason, @Nullable CloseReason closeReason) {
    super(outcome + ": " + reason.text());
    needsResume = reason.needsResume();
    this.outcome = outcome;
    this.closeReason = closeReason;
  }

  /**
   * {@code DECLINED}, {@code NOT_SENT} or {@code UNKNOWN}. For a receive into the caller's memory
   * it is always {@code NOT_SENT}: no message arrived, and the memory's contents are undefined.
   */
  public Outcome outcome() {
    return outcome;
  }

  /** Why the channel ended, if it has. Empty too if its actor system stopped without closing it. */
  public Optional<CloseReason> closeReason() {
    return Optional.ofNullable(closeReason);
  }

  /** Whether the channel refuses every send until {@link AsyncChannel#resume}. */
  public boolean needsResume() {
    return needsResume;
  }
}
