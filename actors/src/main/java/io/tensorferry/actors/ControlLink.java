package io.tensorferry.actors;

import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.FrameReader;
import io.tensorferry.protocol.internal.FrameWriter;
import io.tensorferry.protocol.internal.Frames;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.nio.ByteBuffer;

/**
 * Numbered frames over the control queue pair, under credits. On the loop.
 *
 * <p>Frame {@code n} uses slot {@code n % frames} at both ends, and its send slot is kept until the
 * peer has acknowledged it. So an acknowledgement is also a credit: it says that the receive is
 * posted again. The last credit is spent only on a frame that returns half the peer's, or both ends
 * could run out with no way to say so.
 */
final class ControlLink {
  /** Fills frames. */
  interface Author {
    /** Adds records, and says whether the frame is worth sending even with none. */
    boolean write(FrameWriter frame);

    /** The count of settled messages for the frame just written. */
    long settled();
  }

  private final Pair pair;
  private final QueuePair queuePair;
  private final Memory memory;
  private final int localKey;
  private final int frames;
  private final int frameBytes;
  private final FrameWriter writer;
  private final FrameReader reader;
  private final ScatterList list = new ScatterList(1);

  private boolean peerReady;
  private long sent;
  private long sendsCompleted;
  private long acknowledged;
  private long received;
  private long receivedReported;
  private int sendSlot;
  private int receiveSlot;
  private boolean unsubmitted;

  /** Posts every receive. */
  ControlLink(Matrix matrix) {
    pair = matrix.controlPair();
    queuePair = pair.control();
    memory = matrix.controlMemory();
    localKey = matrix.controlKey();
    frames = matrix.sizes().frames();
    frameBytes = matrix.sizes().frameBytes();
    ByteBuffer buffer = RawMemory.view(memory.address(), (int) memory.length(), memory);
    writer = new FrameWriter(buffer);
    reader = new FrameReader(buffer);
    for (int slot = 0; slot < frames; slot++) {
      postReceive(slot);
    }
    queuePair.submit();
  }

  /** The address that the offsets of a frame's reader and writer count from. */
  long bufferAddress() {
    return memory.address();
  }

  /** The peer has posted its receives. */
  void open(BootstrapMessage.ControlPair peer) {
    if (peerReady || peer.nextFrame() != 0 || !peer.pair().equals(pair.asPeerSeesIt())) {
      throw new ProtocolException("it chose another control pair");
    }
    peerReady = true;
  }

  boolean hasSendsInFlight() {
    return sendsCompleted < sent;
  }

  void onSent() {
    sendsCompleted++;
  }

  void onReceived(int bytes, FrameReader.Handler handler) {
    int offset = receiveOffset(receiveSlot);
    // The counts wrap at 32 bits, so only differences mean anything.
    int newlyAcknowledged = reader.framesReceived(offset) - (int) acknowledged;
    if (bytes < Frames.HEADER_BYTES
        || reader.number(offset) != (int) received
        || newlyAcknowledged < 0
        || newlyAcknowledged > sent - acknowledged
        || received - receivedReported >= frames) {
      throw new ProtocolException("a control frame is out of order or past its credit");
    }
    acknowledged += newlyAcknowledged;
    reader.read(offset, bytes, handler);
    received++;
    postReceive(receiveSlot);
    receiveSlot = nextSlot(receiveSlot);
  }

  /** Posts frames while there is something to say and credit to say it. Returns how many. */
  int postFrames(Author author) {
    long before = sent;
    while (peerReady && sent - sendsCompleted < frames) {
      long credits = frames - (sent - acknowledged);
      boolean owesCredit = 2 * (received - receivedReported) >= frames;
      if (credits < (owesCredit ? 1 : 2)) {
        break;
      }
      int offset = sendSlot * frameBytes;
      writer.begin(offset, frameBytes);
      if (!author.write(writer) && !writer.hasRecords() && !owesCredit) {
        break;
      }
      int bytes = writer.finish((int) sent, (int) received, author.settled());
      queuePair.postSend(
          pair.workId(Pair.FRAME_SEND),
          list.clear().add(memory.address() + offset, bytes, localKey),
          0);
      receivedReported = received;
      sendSlot = nextSlot(sendSlot);
      sent++;
      unsubmitted = true;
    }
    return (int) (sent - before);
  }

  void submit() {
    if (unsubmitted) {
      unsubmitted = false;
      queuePair.submit();
    }
  }

  private void postReceive(int slot) {
    queuePair.postReceive(
        pair.workId(Pair.FRAME_RECEIVE),
        list.clear().add(memory.address() + receiveOffset(slot), frameBytes, localKey));
    unsubmitted = true;
  }

  private int receiveOffset(int slot) {
    return (frames + slot) * frameBytes;
  }

  private int nextSlot(int slot) {
    return slot + 1 == frames ? 0 : slot + 1;
  }
}
