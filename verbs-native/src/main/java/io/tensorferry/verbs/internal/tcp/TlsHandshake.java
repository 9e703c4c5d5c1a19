package io.tensorferry.verbs.internal.tcp;

import static java.util.Objects.requireNonNull;

import io.tensorferry.verbs.internal.Poller;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.Consumer;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLEngineResult.Status;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLSession;
import org.jspecify.annotations.Nullable;

/**
 * One socket's TLS handshake. The loop only waits for the socket: each step reads files and does
 * public-key arithmetic, so it runs on another thread, with the socket out of the selector
 * meanwhile. Closing the socket abandons it.
 */
final class TlsHandshake {
  static final byte RECORD_TYPE = 0x16;

  static final byte ALERT_TYPE = 0x15;

  /** A whole record: the fatal alert {@code internal_error} of RFC 8446, section 6. */
  private static final byte[] INTERNAL_ERROR = {ALERT_TYPE, 3, 3, 0, 2, 2, 80};

  private static final ByteBuffer NOTHING = ByteBuffer.allocate(0);

  private final Poller poller;
  private final SocketChannel socket;
  private final Tls tls;
  private final boolean dialler;
  private final Consumer<TlsStream> onSuccess;
  private final Consumer<IOException> onFailure;

  // A stranger costs no engine and no buffer before its first byte looks like TLS.
  private @Nullable SSLEngine engine;

  /** Ready to be written to. */
  private ByteBuffer incoming = ByteBuffer.allocate(1);

  /** Ready to be read from. */
  private ByteBuffer outgoing = NOTHING;

  private boolean heardTls;
  private @Nullable SelectionKey key;

  /** One of the two callbacks runs on the loop, unless the socket is closed first. */
  TlsHandshake(
      Poller poller,
      SocketChannel socket,
      Tls tls,
      boolean dialler,
      Consumer<TlsStream> onSuccess,
      Consumer<IOException> onFailure) {
    this.poller = poller;
    this.socket = socket;
    this.tls = tls;
    this.dialler = dialler;
    this.onSuccess = onSuccess;
    this.onFailure = onFailure;
  }

  /** Takes over the socket's place in the selector. On the loop. */
  void start() throws IOException {
    key =
        poller.register(
            socket, dialler ? SelectionKey.OP_WRITE : SelectionKey.OP_READ, this::onReady);
  }

  private void onReady() {
    await(0);
    try {
      tls.executor().execute(() -> poller.execute(step()));
    } catch (RejectedExecutionException | OutOfMemoryError noThread) {
      onFailure.accept(new IOException("no thread is left for the TLS handshake", noThread));
    }
  }

  private void await(int interest) {
    try {
      requireNonNull(key).interestOps(interest);
    } catch (CancelledKeyException closed) {
      // The connection has ended meanwhile.
    }
  }

  /** Goes as far as the socket allows, and returns what the loop does next. */
  private Runnable step() {
    try {
      int interest = advance();
      if (interest != 0) {
        return () -> await(interest);
      }
      TlsStream stream = finish();
      return () -> onSuccess.accept(stream);
    } catch (IOException e) {
      sendAlert();
      return () -> onFailure.accept(e);
    } catch (RuntimeException e) {
      // The JDK's parsers throw these on some malformed records, and so may a user's managers.
      return () -> onFailure.accept(new SSLException(e.toString(), e));
    }
  }

  /** Returns what to wait for, or 0 at the end. */
  private int advance() throws IOException {
    if (engine == null && !dialler && !receive()) {
      return SelectionKey.OP_READ;
    }
    SSLEngine running = engine == null ? begin() : engine;
    while (true) {
      if (outgoing.hasRemaining() && socket.write(outgoing) >= 0 && outgoing.hasRemaining()) {
        return SelectionKey.OP_WRITE;
      }
      switch (running.getHandshakeStatus()) {
        case NEED_TASK -> runTasks(running);
        case NEED_WRAP -> wrap(running);
        case NEED_UNWRAP, NEED_UNWRAP_AGAIN -> {
          if (!unwrap(running) && !receive()) {
            return SelectionKey.OP_READ;
          }
        }
        default -> {
          return 0;
        }
      }
    }
  }

  private SSLEngine begin() throws IOException {
    SSLEngine fresh;
    try {
      fresh = tls.newEngine();
    } catch (IOException e) {
      if (!dialler) {
        sendInternalError();
      }
      throw new Refusal(Sockets.describe(e));
    }
    int recordBytes = fresh.getSession().getPacketBufferSize();
    incoming = ByteBuffer.allocate(recordBytes).put(incoming.flip());
    outgoing = ByteBuffer.allocate(recordBytes).flip();
    engine = fresh;
    fresh.beginHandshake();
    return fresh;
  }

  private static void runTasks(SSLEngine engine) {
    for (Runnable task = engine.getDelegatedTask();
        task != null;
        task = engine.getDelegatedTask()) {
      task.run();
    }
    // So that no ticket is issued: a resumed session would skip the check against today's trust.
    SSLSession session = engine.getHandshakeSession();
    if (session != null && !engine.getUseClientMode()) {
      session.invalidate();
    }
  }

  private void wrap(SSLEngine running) throws SSLException {
    SSLEngineResult result;
    try {
      result = running.wrap(NOTHING, outgoing.clear());
    } finally {
      outgoing.flip();
    }
    if (result.bytesProduced() == 0 && result.getStatus() != Status.OK) {
      throw new SSLException("the handshake cannot go on: " + result.getStatus());
    }
  }

  /** Returns false if less than a record has come. */
  private boolean unwrap(SSLEngine running) throws IOException {
    Status status;
    try {
      // `outgoing` is empty, and lends the room that an engine asks for but does not use.
      status = running.unwrap(incoming.flip(), outgoing.clear()).getStatus();
    } finally {
      incoming.compact();
      outgoing.limit(0);
    }
    if (status == Status.CLOSED) {
      throw new EOFException();
    }
    if (status == Status.BUFFER_OVERFLOW || (status != Status.OK && !incoming.hasRemaining())) {
      throw new SSLException("the peer sent a TLS record that is too long");
    }
    return status == Status.OK;
  }

  private boolean receive() throws IOException {
    int bytes = socket.read(incoming);
    if (bytes < 0) {
      throw new EOFException();
    }
    if (bytes > 0 && !heardTls) {
      checkFirstByte(incoming.get(0));
      heardTls = true;
    }
    return bytes > 0;
  }

  private void checkFirstByte(byte first) throws IOException {
    if (first == RECORD_TYPE || (dialler && first == ALERT_TYPE)) {
      return;
    }
    byte[] needsTls = Framing.preamble(Framing.ROLE_NEEDS_TLS);
    if (first != needsTls[0]) {
      throw FramingException.foreign(dialler);
    }
    if (dialler) {
      throw new Refusal("the listener does not use TLS: set it up at both ends or at neither");
    }
    // So that the dialler can name the cause.
    socket.write(ByteBuffer.wrap(needsTls));
    throw new FramingException("the peer does not use TLS");
  }

  private TlsStream finish() throws IOException {
    SSLEngine done = requireNonNull(engine);
    X509Certificate peer = (X509Certificate) done.getSession().getPeerCertificates()[0];
    try {
      tls.check(peer);
    } catch (CertificateException e) {
      throw new SSLException(e);
    }
    return new TlsStream(socket, done, peer, incoming.flip());
  }

  /** With no engine to say so, the dialler would take the fault for its own certificate's. */
  private void sendInternalError() {
    try {
      socket.write(ByteBuffer.wrap(INTERNAL_ERROR));
    } catch (IOException expected) {
      // The peer has gone.
    }
  }

  /** Tells the peer why, if the engine has an alert for it and the socket has room. */
  private void sendAlert() {
    try {
      if (engine != null && !outgoing.hasRemaining()) {
        engine.closeOutbound();
        engine.wrap(NOTHING, outgoing.clear());
        socket.write(outgoing.flip());
      }
    } catch (IOException | RuntimeException expected) {
      // The peer has gone.
    }
  }
}
