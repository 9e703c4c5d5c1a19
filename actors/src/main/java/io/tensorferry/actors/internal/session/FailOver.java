package io.tensorferry.actors.internal.session;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.bootstrap.PeerLink;
import io.tensorferry.actors.internal.fabric.NicPair;
import io.tensorferry.actors.internal.fabric.QueuePairMatrix;
import io.tensorferry.actors.internal.loop.Logs;
import io.tensorferry.actors.internal.receive.ChunkReceiver;
import io.tensorferry.actors.internal.scope.ChannelScope;
import io.tensorferry.actors.internal.send.ChunkSender;
import io.tensorferry.protocol.internal.BootstrapMessage.ControlPair;
import io.tensorferry.protocol.internal.BootstrapMessage.PairLost;
import io.tensorferry.protocol.internal.BootstrapMessage.PairNews;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.verbs.internal.WorkStatus;
import java.time.Duration;

/**
 * Decides what a failed pair means, and keeps both ends agreed on which pairs are left. Whichever
 * end notices first tells the other over the bootstrap connection. On the loop.
 */
public final class FailOver {

  /** How long a failed queue pair waits for the bootstrap connection to give a better reason. */
  private static final Duration EXPLANATION_DELAY = Duration.ofMillis(50);

  private final ChannelScope scope;
  private final PeerLink link;
  private final QueuePairMatrix matrix;
  private final ControlLink control;
  private final ChunkSender chunkSender;
  private final ChunkReceiver chunkReceiver;
  private boolean broken;

  FailOver(
      ChannelScope scope,
      PeerLink link,
      QueuePairMatrix matrix,
      ControlLink control,
      ChunkSender chunkSender,
      ChunkReceiver chunkReceiver) {
    this.scope = scope;
    this.link = link;
    this.matrix = matrix;
    this.control = control;
    this.chunkSender = chunkSender;
    this.chunkReceiver = chunkReceiver;
  }

  /** Whether the channel cannot go on, and is about to end. */
  boolean isBroken() {
    return broken;
  }

  int lostPairs() {
    return matrix.settledPairs().size() - matrix.usablePairs().size();
  }

  /** Whether a lost pair has yet to drain, or the peer has yet to follow to a new control pair. */
  boolean isUnderWay() {
    return lostPairs() > 0
        && (!control.isOpen()
            || matrix.settledPairs().stream()
                .anyMatch(
                    pair ->
                        pair.lost
                            && (pair.sendsInFlight > 0 || chunkReceiver.hasReceivesPosted(pair))));
  }

  void onFailure(NicPair pair, WorkStatus status) {
    if (pair.lost || broken) {
      return;
    }
    String cause = "a transfer on " + pair.device.name() + " failed: " + status.explanation();
    switch (status) {
      // The peer's fault, so any other pair would fail the same way.
      case TOO_LONG, NO_RECEIVE -> giveUp(Kind.PROTOCOL_ERROR, cause);
      // Soft-RoCE gives a send on a link that has just gone down the status of a bad key.
      case BAD_MEMORY, DEVICE_ERROR -> lose(pair, Kind.LOCAL_FAILURE, cause, true);
      default -> lose(pair, Kind.PEER_LOST, cause, true);
    }
  }

  /** The pair reports no failure, but moves nothing. */
  void onStall(NicPair pair, String cause) {
    if (matrix.usablePairs().size() == 1 && !pair.lost) {
      scope.end(Kind.PEER_LOST, cause);
    } else {
      lose(pair, Kind.PEER_LOST, cause, true);
    }
  }

  public void onPeer(PairNews news) {
    // The peer names the cell from its own side.
    NicPair pair =
        matrix.settledPair(
            /* localNic= */ news.pair().remoteNic(), /* remoteNic= */ news.pair().localNic());
    if (pair == null) {
      throw new ProtocolException("it named a pair of NICs that the handshake did not keep");
    }
    if (news instanceof PairLost lost) {
      lose(pair, Kind.PEER_LOST, "at the peer, " + lost.problem(), false);
    } else if (news instanceof ControlPair chosen && !broken) {
      control.onPeerStarted(pair, chosen.nextFrame());
      scope.wake();
    }
  }

  private void lose(NicPair pair, Kind kindIfLast, String cause, boolean tellPeer) {
    if (pair.lost || broken) {
      return;
    }
    if (matrix.usablePairs().size() == 1) {
      giveUp(kindIfLast, cause);
      return;
    }
    matrix.lose(pair, cause);
    chunkSender.onLost(pair);
    chunkReceiver.onLost(pair);
    // Before any new control pair is named, so that the peer comes to the same choice.
    if (tellPeer) {
      link.send(new PairLost(pair.cell(), cause));
    }
    control.moveIfLost();
    scope.wake();
    // A peer that closes or dies fails every pair, and that is not worth a warning for each.
    scope.after(
        EXPLANATION_DELAY,
        () ->
            Logs.CHANNEL.warn(
                "The channel with {} goes on without {} to remote NIC {}: {}",
                link.peer,
                pair.device.name(),
                pair.remoteNic,
                cause));
  }

  private void giveUp(Kind kind, String cause) {
    broken = true;
    scope.after(EXPLANATION_DELAY, () -> scope.end(kind, cause));
  }
}
