package io.tensorferry.actors;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.FrameReader;
import io.tensorferry.protocol.internal.FrameWriter;
import io.tensorferry.verbs.internal.WorkStatus;
import java.time.Duration;

/** Connects an established channel's sends and receives to its queue pairs. On the loop. */
final class DataPath implements Matrix.Driver, FrameReader.Handler, ControlLink.Author {
  /** How long a failed queue pair waits for the bootstrap connection to give a better reason. */
  private static final Duration EXPLANATION_DELAY = Duration.ofMillis(50);

  private final ChannelContext context;
  private final Outbound outbound;
  private final Inbound inbound;
  private final ControlLink control;
  private final ChunkSender chunkSender;
  private final ChunkReceiver chunkReceiver;

  private boolean broken;
  private boolean closing;
  private boolean askedToConfirm;
  private boolean saidGoodbye;
  private boolean heardGoodbye;
  private boolean nothingLeftBehind;
  private long sendsCompleted;
  private long receivesCompleted;

  DataPath(
      ChannelContext context,
      Matrix matrix,
      BootstrapMessage.Terms peer,
      Outbound outbound,
      Inbound inbound) {
    this.context = context;
    this.outbound = outbound;
    this.inbound = inbound;
    control = new ControlLink(matrix);
    chunkSender = outbound.attach(matrix, peer);
    chunkReceiver = inbound.attach(matrix);
  }

  void onControlPair(BootstrapMessage.ControlPair peer) {
    control.open(peer);
    context.wake();
  }

  /** Says goodbye once every send is settled. */
  void close() {
    closing = true;
    context.wake();
  }

  boolean heardGoodbye() {
    return heardGoodbye;
  }

  boolean hasSendsInFlight() {
    return control.hasSendsInFlight() || chunkSender.hasSendsInFlight();
  }

  boolean awaitsChunks() {
    return chunkReceiver.awaitsChunks();
  }

  long sendsCompleted() {
    return sendsCompleted;
  }

  long receivesCompleted() {
    return receivesCompleted;
  }

  @Override
  public void onCompletion(Pair pair, int kind, WorkStatus status, int bytes, int immediate) {
    if (kind == Pair.PROBE || heardGoodbye) {
      return;
    }
    if (status != WorkStatus.SUCCESS) {
      onFailure(pair, status);
      return;
    }
    switch (kind) {
      case Pair.FRAME_RECEIVE -> control.onReceived(bytes, this);
      case Pair.CHUNK_RECEIVE -> inbound.onChunk(pair, bytes, immediate);
      case Pair.FRAME_SEND -> control.onSent();
      default -> chunkSender.onSent(pair);
    }
    if (kind == Pair.FRAME_RECEIVE || kind == Pair.CHUNK_RECEIVE) {
      receivesCompleted++;
    } else {
      sendsCompleted++;
    }
    context.wake();
  }

  @Override
  public int flush() {
    if (broken || heardGoodbye) {
      return 0;
    }
    chunkReceiver.postReceives();
    int posted = control.postFrames(this) + chunkSender.postChunks();
    // Everything is posted first, so that tcp writes a frame and its pushed chunk in one call.
    control.submit();
    chunkSender.submit();
    context.statistics.onFlush(outbound.lacksCredit(), inbound.isWaiting());
    return posted;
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
    if (closing && outbound.isDrained() && frame.goodbye()) {
      saidGoodbye = true;
      inbound.stop();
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
  public void onAnnounce(Descriptor descriptor, long windowCost, int maxChunkBytes) {
    inbound.onAnnounce(descriptor, windowCost, maxChunkBytes);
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

  private void onFailure(Pair pair, WorkStatus status) {
    if (broken) {
      return;
    }
    broken = true;
    Kind kind =
        switch (status) {
          case BAD_MEMORY, DEVICE_ERROR -> Kind.LOCAL_FAILURE;
          case TOO_LONG, NO_RECEIVE -> Kind.PROTOCOL_ERROR;
          default -> Kind.PEER_LOST;
        };
    String cause = "a transfer on " + pair.device.name() + " failed: " + status.explanation();
    context.after(EXPLANATION_DELAY, () -> context.end(kind, cause));
  }
}
