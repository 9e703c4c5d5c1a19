package io.tensorferry.actors.internal.receive;

import io.tensorferry.protocol.internal.FrameWriter;
import io.tensorferry.protocol.internal.ProtocolException;
import java.util.ArrayDeque;

/** What the receiver owes the sender: verdicts, and with them room in the window. On the loop. */
public final class Acknowledgements {
  private final long windowBytes;
  private final ArrayDeque<Decline> declines = new ArrayDeque<>();

  private long arrivedCost;
  private long settledCost;
  private long reportedCost;
  private long settled;
  private long reported;
  private boolean urgent;
  private boolean confirmAll;

  private record Decline(long message, boolean cancelledBySender, String reason) {}

  Acknowledgements(long windowBytes) {
    this.windowBytes = windowBytes;
  }

  void arrived(long cost) {
    if (arrivedCost - reportedCost >= windowBytes) {
      throw new ProtocolException("it sent past the window of " + windowBytes + " bytes");
    }
    arrivedCost += cost;
  }

  void declined(long message, boolean cancelledBySender, String reason) {
    declines.addLast(new Decline(message, cancelledBySender, reason));
  }

  void settled(Incoming message) {
    settled++;
    settledCost += message.windowCost;
    urgent |= message.confirm || confirmAll;
  }

  /** The sender waits for what is settled so far. */
  void confirm() {
    urgent |= settled > reported;
  }

  /** The sender waits for every message from now on. */
  void confirmAll() {
    confirmAll = true;
    confirm();
  }

  /** Says whether every decline fitted. */
  public boolean writeDeclines(FrameWriter frame) {
    while (!declines.isEmpty()) {
      Decline next = declines.getFirst();
      if (!frame.declined(next.message, next.cancelledBySender, next.reason)) {
        return false;
      }
      declines.removeFirst();
    }
    return true;
  }

  /** Whether the count is worth a frame of its own. Otherwise it rides on other traffic. */
  public boolean isDue() {
    return settled > reported && (urgent || 4 * (settledCost - reportedCost) >= windowBytes);
  }

  /**
   * The count for a frame's header. It moves only in a frame that leaves no grant or decline
   * behind, since the sender takes a settled message as delivered, and forgets it.
   */
  public long report(boolean nothingLeftBehind) {
    if (nothingLeftBehind) {
      reported = settled;
      reportedCost = settledCost;
      urgent = false;
    }
    return reported;
  }
}
