package io.tensorferry.actors;

/**
 * A channel's states, in order. Both ends go through the same ones. Later releases may add some.
 */
public enum ChannelState {
  /** Connecting, and agreeing on a version and on the providers to try. */
  INITIALIZING,
  /** Waiting for the peer's number of NICs. Entered again for each provider that is tried. */
  WAITING_FOR_HANDSHAKE_NUM_NICS,
  /** The queue-pair matrix goes to INIT; waiting for the addresses of the peer's. */
  WAITING_FOR_HANDSHAKE_SETUP_INFO,
  /** The matrix goes to RTR and RTS; waiting for the peer's to do the same. */
  WAITING_FOR_PEER_CONNECTED,
  /** Every pair is probed; waiting for the peer's findings. */
  WAITING_FOR_PEER_READY,
  /** Moving tensors. */
  ESTABLISHED,
  /** Finishing or failing what is open, and freeing the queue pairs. */
  CLOSING
}
