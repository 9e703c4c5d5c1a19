package io.tensorferry.verbs.internal.tcp;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.GatheringByteChannel;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/**
 * Puts bytes on one socket: first the batch that has been begun, then what is queued on the heap,
 * then a new batch of sends. Guarded by its connection.
 */
final class FrameWriter {
  /** The JDK copies a heap buffer through a direct one of the same size, and caches that. */
  private static final int MAX_HEAP_WRITE_BYTES = 32 << 10;

  /** About what the heap pays for a queued buffer, so that empty messages count too. */
  private static final int QUEUED_OVERHEAD_BYTES = 80;

  private final ArrayDeque<ByteBuffer> queued = new ArrayDeque<>(4);
  private long queuedBytes;
  private @Nullable SendBatch batch;

  void useBuffer(ByteBuffer staging) {
    batch = new SendBatch(staging);
  }

  /** Only once every pair has been abandoned. */
  void dropBuffer() {
    batch = null;
  }

  void queue(ByteBuffer bytes) {
    queued.addLast(bytes);
    queuedBytes += cost(bytes);
  }

  long queuedBytes() {
    return queuedBytes;
  }

  /** Stops using this pair's memory. A frame that was begun is finished from a copy. */
  void abandon(TcpQueuePair pair, boolean streamGoesOn) {
    if (batch != null && batch.forget(pair) && streamGoesOn) {
      ByteBuffer rest = batch.takeUnwritten();
      queued.addFirst(rest);
      queuedBytes += cost(rest);
    }
  }

  void discardQueued() {
    queued.clear();
    queuedBytes = 0;
  }

  boolean hasOutput(TcpQueuePair[] pairs) {
    for (TcpQueuePair pair : pairs) {
      if (!pair.sends().isEmpty()) {
        return true;
      }
    }
    return !queued.isEmpty();
  }

  /**
   * Writes until the socket is full, or about {@code maxBytes} have gone. New batches come from
   * {@code pairs}. Returns whether anything went.
   */
  boolean write(GatheringByteChannel socket, TcpQueuePair[] pairs, long maxBytes)
      throws IOException {
    SendBatch sends = batch;
    if (sends != null) {
      sends.completeWritten();
    }
    long total = 0;
    for (boolean room = true; room && total < maxBytes; ) {
      if (sends != null && (!sends.isEmpty() || (queued.isEmpty() && sends.fill(pairs)))) {
        int before = sends.writtenBytes();
        room = sends.write(socket, Math.min(maxBytes, Framing.SLICE_BYTES));
        total += sends.writtenBytes() - before;
      } else if (!queued.isEmpty()) {
        ByteBuffer next = queued.getFirst();
        int offered = Math.min(next.remaining(), MAX_HEAP_WRITE_BYTES);
        int bytes = socket.write(next.slice(next.position(), offered));
        if (!next.position(next.position() + bytes).hasRemaining()) {
          queuedBytes -= cost(queued.removeFirst());
        }
        room = bytes == offered;
        total += bytes;
      } else {
        break;
      }
    }
    return total > 0;
  }

  private static int cost(ByteBuffer bytes) {
    return bytes.capacity() + QUEUED_OVERHEAD_BYTES;
  }
}
