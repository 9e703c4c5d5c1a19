package io.tensorferry.actors.internal.scope;

/** Why a transfer did not succeed: a cause for code to act on, and one line for people. */
public record Reason(Cause cause, String text) {
  public static final Reason NONE = of("");
  public static final Reason SENDER_CANCELLED =
      new Reason(Cause.SENDER_CANCELLED, "the sender cancelled it");
  public static final Reason RECEIVER_CANCELLED =
      new Reason(Cause.RECEIVER_CANCELLED, "the receiver cancelled it");
  public static final Reason PAST_DEADLINE =
      new Reason(Cause.PAST_DEADLINE, "it passed its deadline");

  /** The causes that code tells apart. */
  public enum Cause {
    SENDER_CANCELLED,
    RECEIVER_CANCELLED,
    PAST_DEADLINE,
    /** Refused, as every later send is until a resume. */
    REFUSED,
    /** Lost with its connection, after which every send is refused until a resume. */
    LOST,
    /** More than the peer takes in one message. */
    PAST_LIMITS,
    OTHER
  }

  public static Reason of(String text) {
    return new Reason(Cause.OTHER, text);
  }

  /** Whether somebody withdrew it, whatever becomes of its channel. */
  public boolean isTakenBack() {
    return cause == Cause.SENDER_CANCELLED
        || cause == Cause.RECEIVER_CANCELLED
        || cause == Cause.PAST_DEADLINE;
  }

  public boolean needsResume() {
    return cause == Cause.REFUSED || cause == Cause.LOST;
  }
}
