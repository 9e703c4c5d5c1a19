package io.tensorferry.actors;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.FrameReader;
import io.tensorferry.protocol.internal.FrameWriter;
import io.tensorferry.protocol.internal.NicRuns;
import io.tensorferry.verbs.internal.WorkStatus;
import org.jspecify.annotations.Nullable;

/** Connects an established channel's sends and receives to its queue pairs. On the loop. */
final class DataPath implements Matrix.Driver, FrameReader.Handler, ControlLink.Author {
  final FailOver failOver;

  private final ChannelContext context;
  private final Outbound outbound;
  private final Inbound inbound;
  private final ControlLink control;
  private final ChunkSender chunkSender;
  private final ChunkReceiver chunkReceiver;

  private boolean closing;
  private @Nullable String failure;
  private boolean askedToConfirm;
  private boolean saidGoodbye;
  private boolean heardGoodbye;
  private boolean nothingLeftBehind;

  DataPath(
      ChannelContext context,
      PeerLink link,
      Matrix matrix,
      BootstrapMessage.Terms peer,
      Outbound outbound,
      Inbound inbound) {
    this.context = context;
    this.outbound = outbound;
    this.inbound = inbound;
    Checksums checksums = Checksums.agreed(context.settings, peer);
    control = new ControlLink(matrix, checksums, link::send);
    chunkSender = outbound.attach(matrix, peer, checksums);
    chunkReceiver = inbound.attach(matrix, checksums);

    failOver = new FailOver(context, link, matrix, control, chunkSender, chunkReceiver);
    control.start();
  }

  /** Once every send is settled, says goodbye, or else ends the channel with {@code cause}. */
  void close(@Nullable String cause) {
    failure = cause;
    closing = true;
    context.wake();
  }

  boolean heardGoodbye() {
    return heardGoodbye;
  }

  @Override
  public void onCompletion(Pair pair, int kind, WorkStatus status, int bytes, int immediate) {
    if (kind == Pair.PROBE || heardGoodbye) {
      return;
    }
    if (status != WorkStatus.SUCCESS) {
      failOver.onFailure(pair, status);
    }
    if (kind == Pair.FRAME_SEND || kind == Pair.CHUNK_SEND) {
      onSent(pair, kind);
    } else if (status == WorkStatus.SUCCESS) {
      onReceived(pair, kind, bytes, immediate);
    } else if (kind == Pair.FRAME_RECEIVE) {
      control.onReceiveFailed();
    } else {
      inbound.onChunkFailed(pair);
    }
    if (pair.lost) {
      control.moveIfLost();
    }
    context.wake();
  }

  @Override
  public int flush() {
    if (failOver.isBroken() || heardGoodbye) {
      return 0;
    }
    // Each chunk wakes the channel, so any that are left get the next turn.
    int checked = chunkReceiver.checkSlice();
    chunkReceiver.postReceives();
    int posted = control.postFrames(this) + chunkSender.postChunks();
    // Everything is posted first, so that tcp writes a frame and its pushed chunk in one call.
    control.submit();
    chunkSender.submit();
    context.statistics.onFlush(outbound.lacksCredit(), inbound.isWaiting());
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
    nothingLeftBehind = chunkReceiver.writeGrants(frame) && inbound.settlement.writeDeclines(frame);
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
        context.end(Kind.LOCAL_FAILURE, failure);
      }
      return true;
    }
    return inbound.settlement.isDue();
  }

  @Override
  public long settled() {
    return inbound.settlement.report(nothingLeftBehind);
  }

  @Override
  public void onDescriptor(long heapBytes) {
    inbound.onDescriptor(heapBytes);
  }

  @Override
  public void onInline(Descriptor descriptor, long windowCost, int payloadOffset, boolean confirm) {
    inbound.onInline(descriptor, windowCost, control.bufferAddress() + payloadOffset, confirm);
  }

  @Override
  public void onAnnounce(
      Descriptor descriptor, long windowCost, int maxChunkBytes, NicRuns senderNics) {
    inbound.onAnnounce(descriptor, windowCost, maxChunkBytes, senderNics);
  }

  @Override
  public void onPush(Descriptor descriptor, long windowCost) {
    inbound.onPush(descriptor, windowCost);
  }

  @Override
  public void onReady(
      long message, long offset, int bytes, int chunk, int senderNic, int receiverNic) {
    outbound.onReady(message, offset, bytes, chunk, senderNic, receiverNic);
  }

  @Override
  public void onDeclined(long message, boolean cancelledBySender, String reason) {
    outbound.onDeclined(message, cancelledBySender, reason);
  }

  @Override
  public void onCancel(long message) {
    inbound.onCancel(message);
  }

  @Override
  public void onConfirmAll() {
    inbound.settlement.confirmAll();
  }

  @Override
  public void onGoodbye() {
    heardGoodbye = true;
    context.end(Kind.PEER_CLOSED, "the peer closed it");
  }

  @Override
  public void onSettled(long messages) {
    outbound.onSettled(messages);
  }

  private void onSent(Pair pair, int kind) {
    pair.sendsInFlight--;
    pair.sendsCompleted++;
    if (kind == Pair.FRAME_SEND) {
      control.onSent();
    } else {
      chunkSender.onSent(pair);
    }
  }

  private void onReceived(Pair pair, int kind, int bytes, int immediate) {
    pair.receivesCompleted++;
    if (kind == Pair.FRAME_RECEIVE) {
      control.onReceived(bytes, immediate, this);
      return;
    }
    chunkReceiver.onReceived(pair, bytes, immediate);
  }
}
