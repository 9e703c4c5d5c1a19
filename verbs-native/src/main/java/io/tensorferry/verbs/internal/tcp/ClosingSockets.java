package io.tensorferry.verbs.internal.tcp;

import static java.util.Objects.requireNonNull;

import io.tensorferry.verbs.internal.Poller;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/**
 * Sockets whose channel has closed, kept until the peer closes too. Were they closed at once, the
 * peer's next byte would draw a reset, which destroys whatever we have yet to transmit. There is no
 * timer: one whose peer is frozen goes when later ones push it out. Safe on any thread.
 */
final class ClosingSockets {
  private static final int MAX_SOCKETS = 32;
  private static final long MAX_DISCARDED_BYTES = 64 << 20;

  private final ArrayDeque<Closing> sockets = new ArrayDeque<>();
  private boolean closed;

  /**
   * Writes {@code unsent} before it ends the output. Returns false if the caller must close the
   * socket itself. On the poller's loop.
   */
  synchronized boolean adopt(Poller poller, SocketChannel socket, ByteBuffer unsent) {
    if (closed) {
      return false;
    }
    Closing closing = new Closing(socket, unsent);
    try {
      closing.key = poller.register(socket, closing.write(), closing);
    } catch (IOException e) {
      return false;
    }
    sockets.add(closing);
    if (sockets.size() > MAX_SOCKETS) {
      finish(sockets.getFirst());
    }
    return true;
  }

  synchronized void close() {
    closed = true;
    while (!sockets.isEmpty()) {
      finish(sockets.getFirst());
    }
  }

  private synchronized void finish(Closing closing) {
    sockets.remove(closing);
    Sockets.close(closing.socket, closing.key);
  }

  private final class Closing implements Runnable {
    final SocketChannel socket;
    @Nullable SelectionKey key;
    private final ByteBuffer unsent;
    private long discardedBytes;

    Closing(SocketChannel socket, ByteBuffer unsent) {
      this.socket = socket;
      this.unsent = unsent;
    }

    /** Returns what to wait for next. */
    int write() throws IOException {
      socket.write(unsent);
      if (unsent.hasRemaining()) {
        return SelectionKey.OP_READ | SelectionKey.OP_WRITE;
      }
      socket.shutdownOutput();
      return SelectionKey.OP_READ;
    }

    @Override
    public void run() {
      try {
        if (unsent.hasRemaining()) {
          requireNonNull(key).interestOps(write());
        }
      } catch (IOException | CancelledKeyException e) {
        finish(this);
        return;
      }
      int bytes = Sockets.discardInput(socket);
      discardedBytes += bytes;
      if (bytes < 0 || discardedBytes > MAX_DISCARDED_BYTES) {
        finish(this);
      }
    }
  }
}
