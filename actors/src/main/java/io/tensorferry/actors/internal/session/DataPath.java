package io.tensorferry.actors.internal.session;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.bootstrap.PeerLink;
import io.tensorferry.actors.internal.chunk.Checksums;
import io.tensorferry.actors.internal.fabric.NicPair;
import io.tensorferry.actors.internal.fabric.QueuePairMatrix;
import io.tensorferry.actors.internal.handshake.Negotiation;
import io.tensorferry.actors.internal.receive.ChunkReceiver;
import io.tensorferry.actors.internal.receive.Inbound;
import io.tensorferry.actors.internal.scope.ChannelScope;
import io.tensorferry.actors.internal.send.ChunkSender;
import io.tensorferry.actors.internal.send.Outbound;
import io.tensorferry.actors.internal.stats.ChannelStatistics;
import io.tensorferry.protocol.internal.FrameWriter;
import io.tensorferry.verbs.internal.WorkStatus;
import org.jspecify.annotations.Nullable;

/**
 * Decides what an established channel posts in each turn, and what goes into each frame. On the
 * loop.
 */
public final class DataPath implements QueuePairMatrix.Driver, ControlLink.Author {
  public final FailOver failOver;
  final ChunkReceiver chunkReceiver;

  private final ChannelScope scope;
  private final Outbound outbound;
  private final Inbound inbound;
  private final ControlLink control;
  private final ChunkSender chunkSender;
  private final ChannelStatistics statistics;

  private boolean closing;
  private @Nullable String failure;
  private boolean askedToConfirm;
  private boolean saidGoodbye;
  private boolean nothingLeftBehind;

  DataPath(
      ChannelScope scope,
      PeerLink link,
      QueuePairMatrix matrix,
      Negotiation agreed,
      ChannelStatistics statistics,
      Outbound outbound,
      Inbound inbound) {
    this.scope = scope;
    this.outbound = outbound;
    this.inbound = inbound;
    this.statistics = statistics;
    Checksums checksums = agreed.usesChecksums() ? new Checksums() : null;
    control = new ControlLink(matrix, checksums, link::send, inbound, outbound);
    chunkSender = outbound.attach(matrix, agreed.peerTerms(), checksums);
    chunkReceiver = inbound.attach(matrix, checksums);
    failOver = new FailOver(scope, link, matrix, control, chunkSender, chunkReceiver);
    control.start();
  }

  /** Once every send is settled, says goodbye, or else ends the channel with {@code cause}. */
  void close(@Nullable String cause) {
    failure = cause;
    closing = true;
    scope.wake();
  }

  /** Lets in the chunks of pushed messages, for a last look at the queues that sends nothing. */
  void expectPushed() {
    if (scope.ending() == null && !failOver.isBroken()) {
      chunkReceiver.postReceives();
    }
  }

  @Override
  public void onFailure(NicPair pair, WorkStatus status) {
    failOver.onFailure(pair, status);
  }

  @Override
  public int flush() {
    if (failOver.isBroken()) {
      return 0;
    }
    // Each chunk wakes the channel, so any that are left get the next turn.
    int checked = chunkReceiver.checkSlice() + inbound.copySlice();
    chunkReceiver.postReceives();
    int posted = control.postFrames(this) + chunkSender.postChunks();
    // Everything is posted first, so that tcp writes a frame and its pushed chunk in one call.
    control.submit();
    chunkSender.submit();
    statistics.onFlush(outbound.lacksCredit(), inbound.isWaiting());
    return checked + posted;
  }

  @Override
  public boolean expectsWork() {
    return outbound.isWaiting() || chunkReceiver.awaitsChunks();
  }

  // Grants and verdicts go first, so that they never wait behind this end's own data.
  @Override
  public boolean write(FrameWriter frame) {
    if (saidGoodbye) {
      return false;
    }
    nothingLeftBehind =
        chunkReceiver.writeGrants(frame)
            && inbound.returns.write(frame)
            && inbound.acknowledgements.writeDeclines(frame);
    if (!nothingLeftBehind) {
      return true;
    }
    if (closing && !askedToConfirm) {
      askedToConfirm = frame.confirmAll();
    }
    outbound.write(frame, control.bufferAddress());
    if (closing && outbound.isDrained() && (failure != null || frame.goodbye())) {
      saidGoodbye = true;
      inbound.stop();
      if (failure != null) {
        scope.end(Kind.LOCAL_FAILURE, failure);
      }
      return true;
    }
    return inbound.acknowledgements.isDue();
  }

  @Override
  public long settled() {
    return inbound.acknowledgements.report(nothingLeftBehind);
  }
}
