package io.tensorferry.cluster;

import io.tensorferry.cluster.internal.members.FailureKind;
import java.io.IOException;

/** Why a member's channel or a fetch could not be had. The message names the remedy. */
public final class TensorClusterException extends IOException {
  /** The causes. Later releases may add some. */
  public enum Kind {
    /** The address is not a member's, or that member has left or was downed. */
    UNKNOWN_MEMBER,
    /** No channel with the member could be opened, or it ended before the answer. */
    UNREACHABLE,
    /** The owner has no such lease: it was released, has expired or never existed. */
    NOT_LEASED,
    /** The leased message has no such tensor, or no such rows. */
    BAD_RANGE,
    /** The owner has the tensors but could not deliver them, as when this pool is full. */
    NOT_DELIVERED,
    /** The fetch passed its timeout. */
    TIMED_OUT
  }

  private final Kind kind;

  TensorClusterException(FailureKind kind, String message) {
    super(message);
    this.kind = Kind.valueOf(kind.name());
  }

  public Kind kind() {
    return kind;
  }
}
