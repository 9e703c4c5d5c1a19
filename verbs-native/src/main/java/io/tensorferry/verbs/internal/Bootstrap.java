package io.tensorferry.verbs.internal;

import java.security.cert.X509Certificate;
import org.jspecify.annotations.Nullable;

/** The connection over which two channels shake hands: whole messages, in order. On the loop. */
public interface Bootstrap {
  /** Whether this end dialled. Any thread. */
  boolean isDialler();

  /** What the peer proved to own, once a TLS handshake is over. Any thread. */
  default @Nullable X509Certificate peerCertificate() {
    return null;
  }

  /** Starts reading, or hands what follows to another receiver. */
  void receiveWith(Receiver receiver);

  /** Queues a message, ahead of queue-pair traffic. Does nothing once the connection has ended. */
  void send(byte[] message);

  /** Whether a message still waits for room in the socket. */
  default boolean hasUnsent() {
    return false;
  }

  /**
   * A count that changes with every packet from the peer's host, whether or not its process runs.
   * It is 0 where the system does not tell.
   */
  default int packetsReceived() {
    return 0;
  }

  /**
   * For a dialler that has not been greeted: makes a server of another kind give itself away.
   *
   * @param briefly for a listener that takes only a few bytes from a stranger
   */
  default void promptIfSilent(boolean briefly) {}

  /**
   * Writes what the socket takes at once of the queued messages and closes, so that the peer reads
   * them before it sees the end. The receiver hears no more. Idempotent.
   */
  void close();

  /** Takes what arrives. It may be called from inside a poll, a send or a submit. */
  interface Receiver {
    void onMessage(byte[] message);

    /**
     * A longer message is malformed. Asked as each one begins, perhaps before the last is
     * delivered.
     */
    default int maxMessageBytes() {
      return Integer.MAX_VALUE;
    }

    /**
     * The connection has ended, after every message that arrived whole. Called at most once.
     *
     * @param malformed whether the peer broke the framing, rather than left
     */
    void onEnd(String cause, boolean malformed);

    /** In place of {@link #onEnd}, if the two ends could not secure the connection. */
    default void onRefusal(String cause) {
      onEnd(cause, false);
    }
  }
}
