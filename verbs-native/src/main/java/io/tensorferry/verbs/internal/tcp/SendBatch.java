package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.soft.WorkQueue;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.GatheringByteChannel;
import org.jspecify.annotations.Nullable;

/**
 * The sends that go out next, laid out for gathering writes. Headers and small payloads are copied
 * to a staging buffer; large payloads stay where they are. Guarded by its connection.
 */
final class SendBatch {
  static final int STAGING_BYTES = 64 << 10;

  private static final int MAX_COPIED_BYTES = 8 << 10;
  private static final int MAX_FRAMES = 512;

  /** With one more frame's ranges, still below any system's IOV_MAX. */
  private static final int FULL_SEGMENTS = 256;

  /** Nothing overtakes a batch, so it takes no further frame beyond this size. */
  private static final int FULL_BYTES = 512 << 10;

  /** Ranges are cut to this size so that one write can stop near a slice. */
  private static final int MAX_SEGMENT_BYTES = Framing.SHARED_SLICE_BYTES;

  private final ByteBuffer staging;
  private final long stagingAddress;
  private int stagedInSegments;

  private ByteBuffer[] segments = {};
  private int segmentCount;
  private int nextSegment;

  // Each frame's pair, or null once that has failed, and where in the batch the frame ends.
  private final @Nullable TcpQueuePair[] senders = new TcpQueuePair[MAX_FRAMES];
  private final int[] ends = new int[MAX_FRAMES];
  private int frameCount;
  private int nextFrame;

  private int totalBytes;
  private int writtenBytes;

  SendBatch(ByteBuffer staging) {
    this.staging = staging;
    this.stagingAddress = RawMemory.addressOf(staging);
  }

  boolean isEmpty() {
    return nextFrame == frameCount;
  }

  /** Refills an empty batch, from the earlier pairs first. Returns whether it found a send. */
  boolean fill(TcpQueuePair[] pairs) {
    staging.clear();
    stagedInSegments = 0;
    segmentCount = 0;
    nextSegment = 0;
    frameCount = 0;
    nextFrame = 0;
    totalBytes = 0;
    writtenBytes = 0;
    for (TcpQueuePair pair : pairs) {
      if (!addAll(pair)) {
        break;
      }
    }
    cutStaging();
    return frameCount > 0;
  }

  /** Makes one write and completes the sends that it finishes. Returns false if it fell short. */
  boolean write(GatheringByteChannel socket, long maxBytes) throws IOException {
    int end = nextSegment;
    int offered = 0;
    while (end < segmentCount && offered < maxBytes) {
      offered += segments[end++].remaining();
    }
    int count = end - nextSegment;
    long bytes =
        count == 1
            ? socket.write(segments[nextSegment])
            : socket.write(segments, nextSegment, count);
    writtenBytes += (int) bytes;
    while (nextSegment < end && !segments[nextSegment].hasRemaining()) {
      nextSegment++;
    }
    completeWritten();
    return bytes == offered;
  }

  int writtenBytes() {
    return writtenBytes;
  }

  void completeWritten() {
    for (; nextFrame < frameCount && ends[nextFrame] <= writtenBytes; nextFrame++) {
      TcpQueuePair sender = senders[nextFrame];
      if (sender != null) {
        sender.sends().complete(0);
      }
    }
  }

  /** Leaves this pair's sends for it to flush. Returns whether the batch held any. */
  boolean forget(TcpQueuePair pair) {
    boolean held = false;
    for (int frame = nextFrame; frame < frameCount; frame++) {
      if (senders[frame] == pair) {
        senders[frame] = null;
        held = true;
      }
    }
    return held;
  }

  /** Copies out all that is unwritten, which then counts as written. */
  ByteBuffer takeUnwritten() {
    ByteBuffer rest = ByteBuffer.allocate(totalBytes - writtenBytes);
    while (nextSegment < segmentCount) {
      rest.put(segments[nextSegment++]);
    }
    writtenBytes = totalBytes;
    return rest.flip();
  }

  private boolean addAll(TcpQueuePair pair) {
    WorkQueue sends = pair.sends();
    for (int request = 0; request < sends.size(); request++) {
      int length = sends.totalBytes(request);
      boolean copied = length <= MAX_COPIED_BYTES;
      if (frameCount == MAX_FRAMES
          || totalBytes >= FULL_BYTES
          || segmentCount >= FULL_SEGMENTS
          || staging.remaining() < Framing.HEADER_BYTES + (copied ? length : 0)) {
        return false;
      }
      Framing.putHeader(
          staging, Framing.TYPE_SEND, pair.peerNumber(), length, sends.immediate(request));
      for (int entry = 0; entry < sends.entryCount(request); entry++) {
        addRange(sends.entryAddress(request, entry), sends.entryLength(request, entry), copied);
      }
      totalBytes += Framing.HEADER_BYTES + length;
      senders[frameCount] = pair;
      ends[frameCount++] = totalBytes;
    }
    return true;
  }

  private void addRange(long address, int bytes, boolean copied) {
    if (copied) {
      RawMemory.copy(address, stagingAddress + staging.position(), bytes);
      staging.position(staging.position() + bytes);
      return;
    }
    cutStaging();
    for (int done = 0; done < bytes; done += MAX_SEGMENT_BYTES) {
      addSegment(address + done, Math.min(bytes - done, MAX_SEGMENT_BYTES));
    }
  }

  private void cutStaging() {
    if (staging.position() > stagedInSegments) {
      addSegment(stagingAddress + stagedInSegments, staging.position() - stagedInSegments);
      stagedInSegments = staging.position();
    }
  }

  private void addSegment(long address, int bytes) {
    if (segmentCount == segments.length) {
      segments = Views.grown(segments);
    }
    RawMemory.aim(segments[segmentCount++], address, bytes);
  }
}
