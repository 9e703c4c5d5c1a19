package io.tensorferry.verbs.internal.tcp;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.nio.channels.GatheringByteChannel;
import java.nio.channels.ScatteringByteChannel;
import java.nio.channels.SocketChannel;
import java.security.cert.X509Certificate;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.SSLEngineResult.Status;
import javax.net.ssl.SSLException;
import org.jspecify.annotations.Nullable;

/**
 * The plain bytes of a socket whose TLS handshake is over. It never blocks, but holds bytes that
 * the selector knows nothing of: see {@link #hasInput} and {@link #hasOutput}. Guarded by its
 * connection.
 */
final class TlsStream implements ByteChannel, ScatteringByteChannel, GatheringByteChannel {
  private static final int RECORDS_PER_CALL = 3;

  /** Keeps room for key updates and the closing alert, which cannot wait for a full socket. */
  private static final int SPARE_BYTES = 1024;

  private static final ByteBuffer NOTHING = ByteBuffer.allocate(0);

  private final SocketChannel socket;
  private final SSLEngine engine;
  private final X509Certificate peer;
  private final int recordBytes;

  // On the heap, since the JDK's ciphers work in place on arrays.
  /** Ready to be read from. */
  private final ByteBuffer incoming;

  /** Ready to be read from. */
  private final ByteBuffer plain;

  /** Ready to be written to. */
  private final ByteBuffer outgoing;

  private final ByteBuffer[] single = {NOTHING};

  /** Whether `incoming` is known to hold less than a record. */
  private boolean starved;

  private boolean ended;

  /** Thrown once the bytes that came before it have been read. */
  private @Nullable IOException failure;

  /** {@code early} holds what the handshake read beyond its own records. */
  TlsStream(SocketChannel socket, SSLEngine engine, X509Certificate peer, ByteBuffer early) {
    this.socket = socket;
    this.engine = engine;
    this.peer = peer;
    recordBytes = engine.getSession().getPacketBufferSize();
    incoming = ByteBuffer.allocate(RECORDS_PER_CALL * recordBytes).put(early).flip();
    plain = ByteBuffer.allocate(engine.getSession().getApplicationBufferSize()).flip();
    outgoing = ByteBuffer.allocate((RECORDS_PER_CALL + 1) * recordBytes + SPARE_BYTES);
  }

  X509Certificate peer() {
    return peer;
  }

  /** Whether a read may give something although the socket has nothing. */
  boolean hasInput() {
    return plain.hasRemaining() || (!starved && incoming.hasRemaining()) || ended;
  }

  boolean hasOutput() {
    return outgoing.position() > 0;
  }

  /** Writes what the socket takes of the records that wait. Returns whether that was all. */
  boolean flush() throws IOException {
    if (hasOutput()) {
      try {
        socket.write(outgoing.flip());
      } finally {
        outgoing.compact();
      }
    }
    return !hasOutput();
  }

  /** Ends the output. Returns the last bytes, which the socket did not take at once. */
  ByteBuffer finish() {
    try {
      engine.closeOutbound();
      engine.wrap(NOTHING, outgoing);
      flush();
      return outgoing.flip();
    } catch (IOException broken) {
      return NOTHING;
    }
  }

  @Override
  public int read(ByteBuffer target) throws IOException {
    single[0] = target;
    return (int) read(single, 0, 1);
  }

  @Override
  public long read(ByteBuffer[] targets) throws IOException {
    return read(targets, 0, targets.length);
  }

  @Override
  public long read(ByteBuffer[] targets, int offset, int count) throws IOException {
    long total = 0;
    for (int i = offset; i < offset + count; ) {
      ByteBuffer target = targets[i];
      if (!target.hasRemaining()) {
        i++;
      } else if (plain.hasRemaining() || decrypt()) {
        int bytes = Math.min(target.remaining(), plain.remaining());
        target.put(plain.array(), plain.position(), bytes);
        plain.position(plain.position() + bytes);
        total += bytes;
      } else {
        break;
      }
    }
    if (total > 0 || !ended) {
      return total;
    }
    if (failure != null) {
      throw failure;
    }
    return -1;
  }

  @Override
  public int write(ByteBuffer source) throws IOException {
    single[0] = source;
    return (int) write(single, 0, 1);
  }

  @Override
  public long write(ByteBuffer[] sources) throws IOException {
    return write(sources, 0, sources.length);
  }

  @Override
  public long write(ByteBuffer[] sources, int offset, int count) throws IOException {
    long offered = 0;
    for (int i = offset; i < offset + count; i++) {
      offered += sources[i].remaining();
    }
    long total = 0;
    while (flush() && total < offered) {
      while (total < offered && outgoing.remaining() >= 2 * recordBytes + SPARE_BYTES) {
        total += encrypt(sources, offset, count);
      }
    }
    return total;
  }

  @Override
  public boolean isOpen() {
    return socket.isOpen();
  }

  @Override
  public void close() throws IOException {
    socket.close();
  }

  private int encrypt(ByteBuffer[] sources, int offset, int count) throws SSLException {
    SSLEngineResult result = engine.wrap(sources, offset, count, outgoing);
    if (result.getStatus() != Status.OK || result.bytesProduced() == 0) {
      throw new SSLException("TLS can send no more: " + result.getStatus());
    }
    return result.bytesConsumed();
  }

  /** Refills the empty `plain`. Returns false if no whole record of data has come. */
  private boolean decrypt() {
    plain.clear();
    try {
      // Bounded, since a peer can send records that hold no data for ever.
      int budget = Framing.SLICE_BYTES;
      while (plain.position() == 0 && !ended && budget > 0) {
        if ((starved || !incoming.hasRemaining()) && !receive()) {
          break;
        }
        budget -= unwrap();
      }
    } catch (IOException e) {
      failure = e;
      ended = true;
    }
    return plain.flip().hasRemaining();
  }

  private boolean receive() throws IOException {
    try {
      int bytes = socket.read(incoming.compact());
      ended = bytes < 0;
      starved = bytes <= 0;
      return !starved;
    } finally {
      incoming.flip();
    }
  }

  private int unwrap() throws SSLException {
    SSLEngineResult result = engine.unwrap(incoming, plain);
    HandshakeStatus next = result.getHandshakeStatus();
    if (result.getStatus() == Status.CLOSED) {
      ended = true;
    } else if (result.getStatus() == Status.BUFFER_UNDERFLOW) {
      starved = true;
    } else if (next == HandshakeStatus.NEED_WRAP) {
      // The answer to a key update. The engine reads nothing more until it is written.
      encrypt(new ByteBuffer[] {NOTHING}, 0, 1);
    } else if (next == HandshakeStatus.NEED_TASK || result.bytesConsumed() == 0) {
      throw new SSLException("the peer sent a TLS record that is out of place or too long");
    }
    return result.bytesConsumed();
  }
}
