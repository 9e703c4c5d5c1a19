package io.tensorferry.actors;

/** Why a channel ended. Immutable, and safe on any thread. */
public final class CloseReason {
  /** The causes. Later releases may add some. */
  public enum Kind {
    /** This end closed the channel, or its actor system shut down. */
    CLOSED,
    /** The peer closed the channel. */
    PEER_CLOSED,
    /** The host is unknown, or nothing accepted the connection. */
    UNREACHABLE,
    /** The listener's owner refused this end. */
    REJECTED,
    /** One end did not prove who it is, by the shared secret or by its certificate. */
    UNAUTHENTICATED,
    /** The two ends have no protocol version in common, or no provider that works. */
    INCOMPATIBLE,
    /** A step of the handshake, or a close, passed its deadline. */
    TIMED_OUT,
    /** The peer died, froze, gave up or was cut off. */
    PEER_LOST,
    /** The peer sent something that the protocol forbids. */
    PROTOCOL_ERROR,
    /** What arrived failed its checksum, and was not delivered. */
    CORRUPTED,
    /** Something failed at this end, such as a NIC, an allocation or the handler. */
    LOCAL_FAILURE
  }

  private final Kind kind;
  private final Peer peer;
  private final ChannelState state;
  private final String cause;

  CloseReason(Kind kind, Peer peer, ChannelState state, String cause) {
    this.kind = kind;
    this.peer = peer;
    this.state = state;
    this.cause = cause;
  }

  public Kind kind() {
    return kind;
  }

  /** False if one of the two ends closed the channel in good order. */
  public boolean isFailure() {
    return kind != Kind.CLOSED && kind != Kind.PEER_CLOSED;
  }

  public Peer peer() {
    return peer;
  }

  /** The state that the channel was in. */
  public ChannelState state() {
    return state;
  }

  /** One printable line for people, naming the peer, the cause and any remedy. Do not parse it. */
  public String message() {
    return peer.details.describe(cause);
  }

  String cause() {
    return cause;
  }

  @Override
  public String toString() {
    return kind + " in " + state + ": " + message();
  }
}
