package io.tensorferry.actors;

/**
 * How a send ended. Whatever it is, the channel no longer uses the message's memory. Later releases
 * may add some.
 */
public enum Outcome {
  /** The message is on its way. This makes no claim that it arrived. */
  SENT,
  /** The message was put in the mailbox of the peer's handler. See {@link Send#confirmDelivery}. */
  DELIVERED,
  /** The receiver refused or cancelled the message, or its limits forbid it. It did not get it. */
  DECLINED,
  /** The message did not arrive and never will, so sending it again cannot make a duplicate. */
  NOT_SENT,
  /** The channel failed, and the message may or may not have been delivered. */
  UNKNOWN
}
