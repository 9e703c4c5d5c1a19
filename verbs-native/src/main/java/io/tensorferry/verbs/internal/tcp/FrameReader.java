package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.soft.WorkQueue;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.ScatteringByteChannel;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Takes frames off one socket. Small ones come many to a read, through a buffer; the rest of a
 * large one is read straight into its receive. Guarded by its connection.
 */
final class FrameReader {
  static final int BUFFER_BYTES = 32 << 10;

  private static final int IDLE_BUFFER_BYTES = 1024;
  private static final int MIN_DIRECT_BYTES = 4 << 10;

  /** What follows a large payload is often another: read its header, but little of its bytes. */
  private static final int LOOK_AHEAD_BYTES = 1024;

  private static final byte[] NO_BYTES = {};
  private static final ByteBuffer[] NO_VIEWS = {};

  private final Connection connection;

  // Between reads it holds only part of a header, unless it is `held`. It is native whenever there
  // is a queue pair.
  private ByteBuffer buffer = ByteBuffer.allocate(0);
  private long bufferAddress;
  private ByteBuffer[] views = NO_VIEWS;
  private boolean drained;

  /** Whether the buffer starts with a send that found no receive. */
  private boolean held;

  /** The pair that the held send waits for, until that fails or goes. */
  private @Nullable TcpQueuePair awaited;

  // The frame in progress. With neither a message nor a target, its payload is discarded.
  private int remaining;
  private byte @Nullable [] message;
  private int messageBytes;
  private @Nullable TcpQueuePair target;
  private int immediate;

  FrameReader(Connection connection) {
    this.connection = connection;
  }

  void useBuffer(ByteBuffer direct) {
    buffer = direct.put(buffer.flip());
    bufferAddress = RawMemory.addressOf(direct);
  }

  void dropBuffer() {
    buffer = idleBuffer(buffer.position()).put(buffer.flip());
    views = NO_VIEWS;
  }

  /**
   * Discards the rest of any frame that is on its way into this pair. Returns whether one was held.
   */
  boolean abandon(TcpQueuePair pair) {
    if (target == pair) {
      target = null;
    }
    boolean wasHeld = awaited == pair;
    if (wasHeld) {
      awaited = null;
    }
    return wasHeld;
  }

  /** Whether nothing can be read until a receive is posted. */
  boolean awaitsReceive() {
    return awaited != null && awaited.receives().isEmpty();
  }

  /** Reads until the socket is empty or a slice is done. Returns whether anything came. */
  boolean read(ScatteringByteChannel socket) throws IOException {
    if (buffer.capacity() == 0) {
      buffer = idleBuffer(0);
    }
    if (awaitsReceive()) {
      return false;
    }
    boolean resumed = held;
    if (held) {
      held = false;
      awaited = null;
      parse();
    }
    drained = false;
    long total = 0;
    while (!held && !drained && total < connection.sliceBytes()) {
      TcpQueuePair pair = target;
      long bytes =
          pair != null && remaining >= MIN_DIRECT_BYTES
              ? readDirect(socket, pair.receives())
              : readBuffered(socket);
      if (bytes < 0) {
        throw new EOFException();
      }
      if (bytes == 0) {
        break;
      }
      total += bytes;
      parse();
    }
    return resumed || total > 0;
  }

  private long readBuffered(ScatteringByteChannel socket) throws IOException {
    int bytes = socket.read(buffer);
    drained = buffer.hasRemaining();
    return bytes;
  }

  private long readDirect(ScatteringByteChannel socket, WorkQueue receives) throws IOException {
    int wanted = Math.min(remaining, connection.sliceBytes());
    int count = aimViews(receives, wanted);
    if (wanted == remaining) {
      RawMemory.aim(view(count++), bufferAddress, LOOK_AHEAD_BYTES);
    }
    long bytes = count == 1 ? socket.read(views[0]) : socket.read(views, 0, count);
    drained = views[count - 1].hasRemaining();
    if (bytes > 0) {
      int payload = (int) Math.min(bytes, wanted);
      buffer.position((int) bytes - payload);
      receives.advance(payload);
      consumed(payload);
    }
    return bytes;
  }

  private int aimViews(WorkQueue receives, int wanted) {
    int count = 0;
    int skip = receives.doneBytes();
    int left = wanted;
    for (int entry = 0; left > 0; entry++) {
      int length = receives.entryLength(0, entry);
      if (skip >= length) {
        skip -= length;
      } else {
        int run = Math.min(length - skip, left);
        RawMemory.aim(view(count++), receives.entryAddress(0, entry) + skip, run);
        left -= run;
        skip = 0;
      }
    }
    return count;
  }

  private ByteBuffer view(int index) {
    if (index == views.length) {
      views = Views.grown(views);
    }
    return views[index];
  }

  private void parse() throws FramingException {
    buffer.flip();
    try {
      while (buffer.remaining() >= (remaining > 0 ? 1 : Framing.HEADER_BYTES)) {
        if (remaining == 0 && !beginFrame()) {
          break;
        }
        takePayload(Math.min(remaining, buffer.remaining()));
      }
    } catch (FramingException e) {
      buffer.position(buffer.limit());
      throw e;
    } finally {
      buffer.compact();
    }
  }

  /** Returns false, and leaves the header unread, for a send that must wait for its receive. */
  private boolean beginFrame() throws FramingException {
    int type = buffer.getInt();
    int pair = buffer.getInt();
    int length = buffer.getInt();
    immediate = buffer.getInt();
    if (type == Framing.TYPE_SEND) {
      remaining = checked(length, Framing.MAX_SEND_BYTES);
      TcpQueuePair addressee = connection.pairNumbered(pair);
      if (addressee != null && addressee.mustHoldSend()) {
        buffer.position(buffer.position() - Framing.HEADER_BYTES);
        remaining = 0;
        held = true;
        awaited = addressee;
        return false;
      }
      target = addressee != null && addressee.admit(length) ? addressee : null;
    } else if (type == Framing.TYPE_MESSAGE && connection.carriesMessages()) {
      remaining = checkedMessage(length, connection.maxMessageBytes());
      message = NO_BYTES;
      messageBytes = 0;
    } else {
      throw new FramingException(
          "the peer sent a frame of the unexpected type " + Integer.toUnsignedString(type));
    }
    return true;
  }

  private void takePayload(int bytes) {
    int at = buffer.position();
    if (target != null) {
      target.receives().copyFrom(bufferAddress + at, bytes);
    } else if (message != null) {
      // Grown as bytes arrive, so that a claimed length alone costs nothing.
      if (messageBytes + bytes > message.length) {
        int capacity = Math.min(2 * (messageBytes + bytes), messageBytes + remaining);
        message = Arrays.copyOf(message, capacity);
      }
      buffer.get(at, message, messageBytes, bytes);
      messageBytes += bytes;
    }
    buffer.position(at + bytes);
    consumed(bytes);
  }

  private void consumed(int bytes) {
    remaining -= bytes;
    if (remaining > 0) {
      return;
    }
    if (target != null) {
      target.receives().complete(immediate);
      target = null;
    } else if (message != null) {
      connection.onMessage(message);
      message = null;
    }
  }

  private static int checkedMessage(int length, int limit) throws FramingException {
    try {
      return checked(length, limit);
    } catch (FramingException e) {
      throw new FramingException(
          e.getMessage() + " (tensorferry.channel.max-handshake-size, or less before the welcome)");
    }
  }

  private static int checked(int length, int max) throws FramingException {
    if (length < 0 || length > max) {
      throw new FramingException(
          "the peer sent a frame of %d bytes, and the limit is %d"
              .formatted(Integer.toUnsignedLong(length), max));
    }
    return length;
  }

  private static ByteBuffer idleBuffer(int minBytes) {
    return ByteBuffer.allocate(Math.max(minBytes, IDLE_BUFFER_BYTES))
        .order(ByteOrder.LITTLE_ENDIAN);
  }
}
