package io.tensorferry.verbs.internal;

/** How a work request ended. Any failure leaves its queue pair in ERR. */
public enum WorkStatus {
  SUCCESS("it succeeded"),
  FLUSHED("the queue pair had failed"),
  TOO_LONG("a message was longer than the receive posted for it"),
  BAD_MEMORY("the device was refused access to its memory"),
  NO_RECEIVE("no receive was posted for a message"),
  PEER_UNREACHABLE("the peer is gone or cannot be reached"),
  PEER_ERROR("the peer refused a message or sent a malformed one"),
  DEVICE_ERROR("the device failed");

  private final String explanation;

  WorkStatus(String explanation) {
    this.explanation = explanation;
  }

  public String explanation() {
    return explanation;
  }
}
