package io.tensorferry.actors;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.Loop;
import io.tensorferry.protocol.internal.BootstrapMessage;
import java.time.Duration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Heartbeats, and the deadlines that turn silence into a failure and a long wait into a report. It
 * counts its own ticks rather than time, so a pause of this process is not blamed on the peer.
 */
final class Liveness {
  private static final Logger LOG = LoggerFactory.getLogger(Channel.class);
  private static final int TICKS_PER_TIMEOUT = 5;

  /** Keeps a peer from making this end busy with heartbeats. */
  private static final int MIN_HEARTBEAT_MS = 10;

  private final Session session;
  private final ChannelContext context;
  private final PeerLink link;
  private final DataPath dataPath;
  private final long tickMs;
  private final Watch peer = new Watch();
  private final Watch device = new Watch();
  private final Watch grants = new Watch();
  private final Watch sending = new Watch();
  private final Watch receiving = new Watch();
  private long completedAtLastTick;
  private Loop.Timer timer = Loop.Timer.NONE;

  Liveness(Session session, DataPath dataPath, int peerHeartbeatMs) {
    this.session = session;
    this.context = session.context;
    this.link = session.link;
    this.dataPath = dataPath;
    // Every limit is counted in ticks, so the shortest one sets their length.
    long wantedMs = Math.min(heartbeatMs(context.settings), peerHeartbeatMs);
    long stallTickMs = context.settings.stallWarning.toMillis() / TICKS_PER_TIMEOUT;
    tickMs = Math.max(MIN_HEARTBEAT_MS, Math.min(wantedMs, stallTickMs));
  }

  /** How often an end with these settings wants to hear from its peer. */
  static int heartbeatMs(ChannelSettings settings) {
    return (int)
        Math.max(
            MIN_HEARTBEAT_MS,
            Math.min(Integer.MAX_VALUE, settings.peerTimeout.toMillis() / TICKS_PER_TIMEOUT));
  }

  void start() {
    timer = context.after(Duration.ofMillis(tickMs), this::tick);
  }

  void stop() {
    timer.cancel();
  }

  private void tick() {
    start();
    link.send(new BootstrapMessage.Heartbeat());
    long completed = dataPath.sendsCompleted() + dataPath.receivesCompleted();
    if (completed == completedAtLastTick) {
      session.handshake().matrix.trim();
    }
    completedAtLastTick = completed;
    // Silence starts up to one tick before the first tick that sees none.
    long limitMs = Math.max(2 * tickMs, context.settings.peerTimeout.toMillis() - tickMs);
    if (peer.passes(true, link.heard() + dataPath.receivesCompleted(), limitMs)) {
      context.end(
          Kind.PEER_LOST,
          "the peer is frozen or cut off: it was silent for tensorferry.channel.peer-timeout ("
              + context.settings.peerTimeout.toMillis()
              + " ms)");
    }
    // A link that goes down under a queue pair may raise no completion, while heartbeats go another
    // way.
    if (device.passes(dataPath.hasSendsInFlight(), dataPath.sendsCompleted(), limitMs)) {
      context.end(
          Kind.PEER_LOST,
          "no transfer finished within tensorferry.channel.peer-timeout: check the link");
    }
    // Later than the sender's own deadline, which has the better reason.
    if (grants.passes(dataPath.awaitsChunks(), session.inbound.progress(), 3 * limitMs)) {
      context.end(Kind.PEER_LOST, "the peer does not send the chunks that it was granted");
    }
    long stallMs = context.settings.stallWarning.toMillis();
    if (sending.passes(session.outbound.isWaiting(), session.outbound.progress(), stallMs)) {
      reportStall(
          true,
          session.outbound.waitingBytes(),
          "the peer takes no more messages, and waiting sends hold");
    }
    if (receiving.passes(session.inbound.isWaiting(), session.inbound.progress(), stallMs)) {
      reportStall(
          false,
          session.inbound.heldBytes(),
          "a message waits for memory: close or keep() earlier ones, post a buffer or answer its offer. Received messages hold");
    }
  }

  private void reportStall(boolean isSending, long heldBytes, String explanation) {
    LOG.warn(
        "The channel with {} has stalled: {} {} bytes", session.peer(), explanation, heldBytes);
    context
        .audience
        .handler()
        .tell(new Channel.Stalled(context.audience.channel(), isSending, heldBytes));
  }

  /** Measures how long something has waited without progress. */
  private final class Watch {
    private long lastProgress;
    private long stuckMs;
    private boolean wasWaiting;

    /** True once per wait, at the tick on which it reaches {@code limitMs}. */
    boolean passes(boolean waiting, long progress, long limitMs) {
      stuckMs = waiting && wasWaiting && progress == lastProgress ? stuckMs + tickMs : 0;
      wasWaiting = waiting;
      lastProgress = progress;
      return stuckMs >= limitMs && stuckMs - tickMs < limitMs;
    }
  }
}
