package io.tensorferry.cluster.internal.members;

/**
 * Why a channel or a fetch could not be had. The names are the public kinds', and go on the wire.
 */
public enum FailureKind {
  UNKNOWN_MEMBER,
  UNREACHABLE,
  NOT_LEASED,
  BAD_RANGE,
  NOT_DELIVERED,
  TIMED_OUT;

  /** Makes the exception that users get. */
  public interface Exceptions {
    Exception create(FailureKind kind, String message);
  }
}
