package io.tensorferry.verbs.internal.tcp;

import static java.util.Objects.requireNonNull;

import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.security.cert.X509Certificate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.RejectedExecutionException;
import org.jspecify.annotations.Nullable;

/**
 * One socket and the queue pairs that it carries. The selector drives it whether or not anyone
 * polls, and a poll or a submit drives it sooner.
 *
 * <p>Pairs are added and removed off the loop, and removal must not wait for a loop that may have
 * stopped. So this object's monitor guards all I/O, and nothing calls the channel while holding it.
 */
abstract class Connection {
  static final TcpQueuePair[] NO_PAIRS = {};

  final Poller poller;
  final FrameWriter writer = new FrameWriter();
  @Nullable SocketChannel socket;
  @Nullable SelectionKey key;

  /** Null once the peer's preamble has been read. */
  @Nullable PreambleReader preamble;

  /** What the bytes go through, once a TLS handshake is over. */
  @Nullable TlsStream tlsStream;

  private final FrameReader reader = new FrameReader(this);
  private final boolean dialler;

  /** Control pairs first, which is the order of writing. */
  private volatile TcpQueuePair[] pairs = NO_PAIRS;

  private @Nullable Memory buffers;
  private int lastPairNumber;
  private int interest;
  private long writes;
  private boolean outputBroken;
  private boolean resuming;

  /** During a TLS handshake, which has the socket to itself. */
  private boolean securing;

  /** Null until the connection ends; then what its pairs fail with. */
  private @Nullable WorkStatus endStatus;

  Connection(Poller poller, boolean dialler) {
    this.poller = poller;
    this.dialler = dialler;
  }

  // The defaults are a lane's.
  void onPreamble(PreambleReader peer) throws IOException {
    if (peer.role() != Framing.ROLE_LANE) {
      throw new FramingException("the peer answered a lane as if it were a bootstrap connection");
    }
  }

  boolean carriesMessages() {
    return false;
  }

  /** For its pairs' addresses. */
  byte[] gid() {
    return new byte[Framing.GID_BYTES];
  }

  /** What the dialler must show, or empty. */
  byte[] token() {
    return new byte[0];
  }

  /** Starts to connect, if that is left to do. Each of its pairs asks. Off the loop. */
  void dial(QueuePairAddress peer) {}

  /** Its fabric has closed, and removed its pairs. Any thread. */
  synchronized void onFabricClosed() {
    stop(WorkStatus.FLUSHED);
  }

  /** May be called again. The socket stays open meanwhile. */
  void onSocketCarriesData(SocketChannel carrier) {
    Congestion.relaxOnLoopback(carrier);
  }

  /** Whether frames may be read yet. */
  boolean isReceiving() {
    return true;
  }

  int maxMessageBytes() {
    return Framing.MAX_MESSAGE_BYTES;
  }

  void onMessage(byte[] message) {}

  /** The TLS handshake is over, and nothing has been sent inside it yet. */
  void onSecured(X509Certificate peer) throws IOException {}

  void onEnd(String cause, boolean malformed) {}

  /** Comes just before {@link #onEnd}, if the cause is a {@link Refusal}. */
  void onRefusal() {}

  /** Passes on what {@link #onMessage} and {@link #onEnd} kept. On the loop, without the lock. */
  void deliver() {}

  public final boolean isDialler() {
    return dialler;
  }

  /** Never repeats, so a frame for a closed fabric cannot reach the next one. */
  final synchronized int nextPairNumber() {
    return ++lastPairNumber;
  }

  final synchronized void add(TcpQueuePair pair, MemoryCap cap) {
    if (buffers == null) {
      Memory memory = cap.allocate(FrameReader.BUFFER_BYTES + SendBatch.STAGING_BYTES);
      long staging = memory.address() + FrameReader.BUFFER_BYTES;
      reader.useBuffer(RawMemory.view(memory.address(), FrameReader.BUFFER_BYTES, memory));
      writer.useBuffer(RawMemory.view(staging, SendBatch.STAGING_BYTES, memory));
      buffers = memory;
      relaxCongestion();
    }
    List<TcpQueuePair> all = new ArrayList<>(List.of(pairs));
    all.add(pair.isControl() ? 0 : all.size(), pair);
    pairs = all.toArray(NO_PAIRS);
  }

  /** On return nothing touches the pair or its memory. Any thread. */
  final synchronized void remove(TcpQueuePair pair) {
    abandon(pair);
    pairs = Arrays.stream(pairs).filter(other -> other != pair).toArray(TcpQueuePair[]::new);
    if (pairs.length == 0 && buffers != null) {
      reader.dropBuffer();
      writer.dropBuffer();
      buffers.release();
      buffers = null;
    }
  }

  final synchronized void abandon(TcpQueuePair pair) {
    if (reader.abandon(pair)) {
      resumeReading();
    }
    writer.abandon(pair, !hasEnded() && !outputBroken);
  }

  final @Nullable TcpQueuePair pairNumbered(int number) {
    for (TcpQueuePair pair : pairs) {
      if (pair.number() == number) {
        return pair;
      }
    }
    return null;
  }

  /** Reads and writes a slice. Returns whether a byte moved. On the loop. */
  final synchronized boolean pump() {
    boolean received = read();
    return flush() || received;
  }

  /** Writes a slice, and leaves the rest to the selector. Returns whether a byte moved. */
  final synchronized boolean flush() {
    if (endStatus != null) {
      failReadyPairs(endStatus);
      return false;
    }
    if (!isConnected()) {
      return false;
    }
    // A listener is silent until it knows who dialled, and no send goes to a stranger.
    boolean greeted = preamble == null;
    TcpQueuePair[] senders = greeted ? pairs : NO_PAIRS;
    boolean moved = false;
    boolean waiting = false;
    if ((greeted || dialler) && !outputBroken && writer.hasOutput(senders)) {
      moved = write(senders, sliceBytes());
      writes += moved ? 1 : 0;
      waiting = !outputBroken && writer.hasOutput(senders);
    }
    int reading = !greeted || (isReceiving() && !reader.awaitsReceive()) ? SelectionKey.OP_READ : 0;
    if (tlsStream != null) {
      waiting |= driveTls(tlsStream, reading != 0);
    }
    setInterest(reading | (waiting ? SelectionKey.OP_WRITE : 0));
    return moved;
  }

  final boolean write(TcpQueuePair[] senders, long maxBytes) {
    try {
      return !outputBroken
          && !securing
          && writer.write(
              tlsStream == null ? requireNonNull(socket) : tlsStream, senders, maxBytes);
    } catch (IOException e) {
      breakOutput();
      return false;
    }
  }

  /** How often the socket has taken bytes. */
  final synchronized long writes() {
    return writes;
  }

  final void queue(ByteBuffer bytes) {
    if (!outputBroken) {
      writer.queue(bytes);
    }
  }

  /** Hands the socket to the selector. On the loop. */
  final void register(int initialInterest) throws IOException {
    key = poller.register(requireNonNull(socket), initialInterest, this::onReady);
    interest = initialInterest;
  }

  /** Holds all frames back until the registered socket has had a TLS handshake. On the loop. */
  final void secure(Tls tls) throws IOException {
    securing = true;
    new TlsHandshake(
            poller,
            requireNonNull(socket),
            tls,
            dialler,
            this::onHandshake,
            this::onFailedHandshake)
        .start();
  }

  /** Whether the socket is registered and can be read and written. */
  boolean isConnected() {
    return key != null && !securing;
  }

  void onReady() {
    boolean ended;
    synchronized (this) {
      pump();
      ended = hasEnded();
    }
    for (TcpQueuePair pair : pairs) {
      pair.completions().wakeIfDue(ended);
    }
    deliver();
  }

  /** Wakes the armed queues that have completions, but for the one that is being polled. */
  final void scheduleWakes(@Nullable TcpCompletionQueue polled) {
    for (TcpQueuePair pair : pairs) {
      if (pair.completions() != polled) {
        pair.completions().scheduleWakeIfDue();
      }
    }
  }

  final int sliceBytes() {
    return poller.isShared() ? Framing.SHARED_SLICE_BYTES : Framing.SLICE_BYTES;
  }

  final boolean hasEnded() {
    return endStatus != null;
  }

  final boolean hasCarriedPairs() {
    return lastPairNumber > 0;
  }

  final void end(IOException failure) {
    if (failure instanceof Refusal && !hasEnded()) {
      onRefusal();
      end(Sockets.describe(failure), false);
    } else if (failure instanceof FramingException) {
      end(Sockets.describe(failure), true);
    } else if (failure instanceof EOFException) {
      end("the peer closed the connection", false);
    } else {
      end("the connection failed: " + Sockets.describe(failure), false);
    }
  }

  final void end(String cause, boolean malformed) {
    if (!hasEnded()) {
      stop(malformed ? WorkStatus.PEER_ERROR : WorkStatus.PEER_UNREACHABLE);
      onEnd(cause, malformed);
    }
  }

  /** Closes the socket, unless it has been given away, and fails the pairs. */
  final void stop(WorkStatus status) {
    endStatus = status;
    if (socket != null) {
      if (tlsStream != null) {
        tlsStream.finish();
      }
      Sockets.close(socket, key);
    }
    socket = null;
    tlsStream = null;
    key = null;
    writer.discardQueued();
    failReadyPairs(status);
  }

  /** Returns false if the loop has stopped. */
  final boolean onLoop(Runnable task) {
    try {
      poller.execute(task);
      return true;
    } catch (RejectedExecutionException e) {
      return false;
    }
  }

  private void onHandshake(TlsStream stream) {
    synchronized (this) {
      try {
        if (!hasEnded()) {
          onSecured(stream.peer());
          register(SelectionKey.OP_READ);
          tlsStream = stream;
          securing = false;
        }
      } catch (IOException e) {
        end(e);
      }
    }
    onReady();
  }

  private void onFailedHandshake(IOException failure) {
    synchronized (this) {
      end(Refusal.explain(failure, dialler));
    }
    onReady();
  }

  /** Sees to the bytes that the stream holds. Returns whether some wait for room in the socket. */
  private boolean driveTls(TlsStream stream, boolean reading) {
    if (reading && stream.hasInput()) {
      resumeReading();
    }
    try {
      return !outputBroken && !stream.flush();
    } catch (IOException e) {
      breakOutput();
      return false;
    }
  }

  // What is buffered makes no socket ready, and nobody may poll a pair that has failed.
  private void resumeReading() {
    if (!resuming) {
      resuming = true;
      onLoop(this::resume);
    }
  }

  private void resume() {
    synchronized (this) {
      resuming = false;
    }
    onReady();
  }

  private boolean read() {
    SocketChannel raw = socket;
    if (raw == null || !isConnected()) {
      return false;
    }
    TlsStream stream = tlsStream;
    try {
      PreambleReader peer = preamble;
      if (peer == null) {
        return isReceiving() && reader.read(stream == null ? raw : stream);
      }
      if (!peer.read(stream == null ? raw : stream)) {
        return false;
      }
      preamble = null;
      relaxCongestion();
      onPreamble(peer);
    } catch (IOException e) {
      end(stream != null && preamble != null ? Refusal.explain(e, dialler) : e);
    }
    return true;
  }

  // Only for a connection that carries data: the first pair comes off the loop, and loads what is
  // native.
  private void relaxCongestion() {
    if (buffers != null && socket != null && socket.isOpen()) {
      onSocketCarriesData(socket);
    }
  }

  /** A pair short of RTS may be mid-transition on another thread. A later poll fails it. */
  private void failReadyPairs(WorkStatus status) {
    for (TcpQueuePair pair : pairs) {
      if (pair.state() == QueuePairState.RTS) {
        pair.fail(status, status);
      }
    }
  }

  private void setInterest(int wanted) {
    if (wanted != interest) {
      interest = wanted;
      try {
        requireNonNull(key).interestOps(wanted);
      } catch (CancelledKeyException e) {
        end("the event loop has stopped", false);
      }
    }
  }

  // The peer's last words may still be readable. The read that follows them ends us.
  private void breakOutput() {
    outputBroken = true;
    writer.discardQueued();
    try {
      requireNonNull(socket).shutdownOutput();
    } catch (IOException expected) {
      // It is down already. This only matters when the failure was local, and the peer must learn.
    }
  }
}
