package io.tensorferry.actors.internal;

/** The reasons of a transfer that somebody took back, whatever becomes of its channel. */
public final class Withdrawals {
  public static final String BY_SENDER = "the sender cancelled it";
  public static final String BY_RECEIVER = "the receiver cancelled it";
  public static final String BY_DEADLINE = "it passed its deadline";

  private Withdrawals() {}

  public static boolean includes(String reason) {
    return reason.equals(BY_SENDER) || reason.equals(BY_RECEIVER) || reason.equals(BY_DEADLINE);
  }
}
