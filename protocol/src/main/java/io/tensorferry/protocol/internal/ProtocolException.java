package io.tensorferry.protocol.internal;

/** The peer sent something that the protocol forbids. */
public final class ProtocolException extends RuntimeException {
  public ProtocolException(String message) {
    super(message);
  }
}
