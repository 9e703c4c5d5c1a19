package io.tensorferry.actors.internal.session;

import io.tensorferry.actors.internal.loop.Logs;
import io.tensorferry.protocol.internal.BootstrapMessage.Terms;
import io.tensorferry.protocol.internal.Frames;

/**
 * Lets the packets of a peer's host stand in for its process, if the peer said that it may pause.
 * Its kernel acknowledges heartbeats, and sends keep-alive probes once it has no room for them.
 */
final class PeerPauses {
  /** Keep-alive probes come at most once a second, and one may be lost. */
  private static final long MIN_SILENCE_MS = 2500;

  private final Session session;
  private final boolean announced;
  private final boolean allowed;
  private boolean excused;
  private int packets;
  private long lastHeard;
  private long pausedMs;
  private boolean reported;

  PeerPauses(Session session, Terms peer) {
    this.session = session;
    announced = peer.features().contains(Frames.MAY_PAUSE_FEATURE);
    packets = announced ? session.link.bootstrap().packetsReceived() : 0;
    allowed = packets != 0;
  }

  /** The silence after which the peer is lost. */
  long timeoutMs() {
    return Math.max(session.scope.settings.peerTimeout.toMillis(), allowed ? MIN_SILENCE_MS : 0);
  }

  /** Whether, at the last look, the peer was free to stand still. */
  boolean isExcused() {
    return excused;
  }

  /** A count that changes with each packet of the peer's host, while the peer is excused. */
  int look() {
    // Only the peer's verdict or the channel's end frees a send's memory, and a deadline must hold.
    excused = allowed && !session.outbound.hasOverdueSend();
    if (excused) {
      packets = session.link.bootstrap().packetsReceived();
    }
    return packets;
  }

  /** Like {@link #look}, and logs a long pause. {@code heard} counts what the process has sent. */
  int onTick(long tickMs, long heard) {
    int before = packets;
    boolean hostAnswers = look() != before;
    pausedMs = heard == lastHeard ? pausedMs + tickMs : 0;
    lastHeard = heard;
    reported &= pausedMs > 0;
    if (hostAnswers && pausedMs >= timeoutMs() && !reported) {
      reported = true;
      Logs.CHANNEL.warn(
          "The process of {} has stood still for {} ms. Its host answers, so the channel waits",
          session.peer(),
          pausedMs);
    }
    return packets;
  }

  /** What to add to the cause, if the peer is lost although it said that it may pause. */
  String whyNotExcused() {
    if (!announced || excused) {
      return "";
    }
    return allowed
        ? ", while a send that had passed its deadline waited for it"
        : ". To wait for a peer that only pauses needs Linux's TCP_INFO here, or a longer timeout";
  }
}
