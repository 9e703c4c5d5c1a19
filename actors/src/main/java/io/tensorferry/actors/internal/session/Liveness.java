package io.tensorferry.actors.internal.session;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.bootstrap.PeerLink;
import io.tensorferry.actors.internal.config.ChannelConfig;
import io.tensorferry.actors.internal.fabric.NicPair;
import io.tensorferry.actors.internal.fabric.QueuePairMatrix;
import io.tensorferry.actors.internal.loop.Logs;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.receive.Inbound;
import io.tensorferry.actors.internal.scope.ChannelScope;
import io.tensorferry.actors.internal.send.Outbound;
import io.tensorferry.protocol.internal.BootstrapMessage;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Heartbeats, and the deadlines that turn silence into a failure and a long wait into a report. It
 * counts its own ticks rather than time, so a pause of this process is not blamed on the peer.
 */
final class Liveness {
  private static final BootstrapMessage HEARTBEAT = new BootstrapMessage.Heartbeat();

  private final Session session;
  private final ChannelScope scope;
  private final PeerLink link;
  private final QueuePairMatrix matrix;
  private final FailOver failOver;
  private final long tickMs;
  private final long limitMs;
  private final List<Watch> pairs;
  private final List<Watch> grants;
  private final Watch peer = new Watch();
  private final Watch moving = new Watch();
  private final Watch sending = new Watch();
  private final Watch receiving = new Watch();
  private long movedAtLastTick;
  private Loop.Timer timer = Loop.Timer.NONE;

  Liveness(Session session, DataPath dataPath, int peerHeartbeatMs) {
    this.session = session;
    this.scope = session.scope;
    this.link = session.link;
    matrix = session.handshake().matrix;
    failOver = dataPath.failOver;
    pairs = matrix.settledPairs().stream().map(pair -> new Watch()).toList();
    grants = matrix.settledPairs().stream().map(pair -> new Watch()).toList();
    // Every limit is counted in ticks, so the shortest one sets their length.
    long wantedMs = Math.min(scope.settings.heartbeatMs(), peerHeartbeatMs);
    long stallTickMs = scope.settings.stallWarning.toMillis() / ChannelConfig.TICKS_PER_TIMEOUT;
    tickMs = Math.max(ChannelConfig.MIN_HEARTBEAT_MS, Math.min(wantedMs, stallTickMs));
    // Silence starts up to one tick before the first tick that sees none.
    limitMs = Math.max(2 * tickMs, scope.settings.peerTimeout.toMillis() - tickMs);
  }

  void start() {
    scheduleTick(0);
  }

  void stop() {
    timer.cancel();
  }

  // On multiples of the tick, so that all of a loop's channels share one wake-up.
  private void scheduleTick(long minDelayMs) {
    long tickNs = TimeUnit.MILLISECONDS.toNanos(tickMs);
    long delayNs = tickNs - Math.floorMod(scope.loop.nowNs(), tickNs);
    boolean tooSoon = delayNs < TimeUnit.MILLISECONDS.toNanos(minDelayMs);
    timer = scope.after(Duration.ofNanos(tooSoon ? delayNs + tickNs : delayNs), this::tick);
  }

  private void tick() {
    // A late tick must not be followed at once by another, which would count as silence.
    scheduleTick(tickMs / 2);
    link.send(HEARTBEAT);
    long sent = 0;
    long received = 0;
    for (NicPair pair : matrix.settledPairs()) {
      sent += pair.sendProgress();
      received += pair.receiveProgress();
    }
    if (sent + received == movedAtLastTick) {
      matrix.trim();
    }
    movedAtLastTick = sent + received;
    if (peer.passes(true, link.heard() + received, limitMs)) {
      scope.end(
          Kind.PEER_LOST,
          "the peer is frozen or cut off: it was silent for tensorferry.channel.peer-timeout ("
              + scope.settings.peerTimeout.toMillis()
              + " ms)");
      return;
    }
    watchPairs();
  }

  private void watchPairs() {
    long sendingChunks = 0;
    long receivingChunks = 0;
    for (int i = 0; i < pairs.size(); i++) {
      NicPair pair = matrix.settledPairs().get(i);
      // A link that goes down may raise no completion, while heartbeats go another way.
      if (pairs.get(i).passes(pair.sendsInFlight > 0, pair.sendProgress(), limitMs)) {
        failOver.onStall(
            pair,
            "no transfer on "
                + pair.device.name()
                + " got anywhere within tensorferry.channel.peer-timeout: check the link");
      }
      if (pair.sendsInFlight > 0) {
        // A socket takes more bytes long before it says that it is ready for them.
        scope.wake();
        sendingChunks += pair.bulk().sendProgress();
      }
      receivingChunks += chunkBytesReceived(pair);
    }
    watchGrants(receivingChunks);
    if (moving.passes(failOver.isUnderWay(), failOver.lostPairs(), 2 * limitMs)) {
      scope.end(Kind.PEER_LOST, "a pair of NICs failed, and the move to the others got stuck");
    }
    watchStalls(sendingChunks, receivingChunks);
  }

  // Later than the sender's own deadline, which has the better reason.
  private void watchGrants(long onAllPairs) {
    int lostPairs = failOver.lostPairs();
    for (int i = 0; i < grants.size(); i++) {
      NicPair pair = matrix.settledPairs().get(i);
      // A socket takes sends that never arrive, so only this end can tell that its path is gone. A
      // NIC's sender can tell, but may keep one pair waiting while it is short of staging buffers.
      long arrived = pair.bulk().holdsEarlySends() ? chunkBytesReceived(pair) : onAllPairs;
      if (grants
          .get(i)
          .passes(
              !pair.lost && session.dataPath().chunkReceiver.awaitsChunks(pair),
              arrived + lostPairs,
              2 * limitMs)) {
        failOver.onStall(pair, "the peer does not send the chunks that it was granted");
      }
    }
  }

  private static long chunkBytesReceived(NicPair pair) {
    return pair.bytesReceived + pair.bulk().receiveProgress();
  }

  private void watchStalls(long sendingChunks, long receivingChunks) {
    long stallMs = scope.settings.stallWarning.toMillis();
    Outbound outbound = session.outbound;
    if (sending.passes(outbound.isWaiting(), outbound.progress() + sendingChunks, stallMs)) {
      String cause =
          outbound.awaitsWork()
              ? "a send waits for its event on a GPU"
              : "the peer takes no more messages";
      reportStall(true, outbound.waitingBytes(), cause + ", and waiting sends hold");
    }
    Inbound inbound = session.inbound;
    if (receiving.passes(inbound.isWaiting(), inbound.progress() + receivingChunks, stallMs)) {
      reportStall(
          false,
          inbound.heldBytes(),
          "a message waits for memory: close or keep() earlier ones, post a buffer or answer its offer. Received messages hold");
    }
  }

  private void reportStall(boolean isSending, long heldBytes, String explanation) {
    Logs.CHANNEL.warn(
        "The channel with {} has stalled: {} {} bytes", session.peer(), explanation, heldBytes);
    session.listener.onStalled(isSending, heldBytes);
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
