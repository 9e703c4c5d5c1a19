package io.tensorferry.verbs.internal.tcp;

import java.io.IOException;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import org.jspecify.annotations.Nullable;

/** Socket chores that bootstraps and lanes share. */
final class Sockets {
  private static final int DISCARD_BUFFER_BYTES = 16 << 10;

  private Sockets() {}

  static void configure(SocketChannel socket) throws IOException {
    socket.configureBlocking(false);
    socket.setOption(StandardSocketOptions.TCP_NODELAY, true);
  }

  /** Throws away up to a slice of input. Returns how much, or -1 if no more can come. */
  static int discardInput(SocketChannel socket) {
    ByteBuffer scrap = ByteBuffer.allocate(DISCARD_BUFFER_BYTES);
    int total = 0;
    try {
      while (total < Framing.SLICE_BYTES) {
        int bytes = socket.read(scrap.clear());
        if (bytes <= 0) {
          return bytes < 0 ? -1 : total;
        }
        total += bytes;
      }
      return total;
    } catch (IOException e) {
      return -1;
    }
  }

  /** Any thread. */
  static void close(SocketChannel socket, @Nullable SelectionKey key) {
    try (socket) {
      if (socket.isConnected() && !socket.isBlocking()) {
        socket.shutdownOutput();
        // Closing with unread input sends a reset, which destroys what we have yet to transmit.
        discardInput(socket);
      }
    } catch (IOException expected) {
      // The peer has reset it already.
    }
    if (key != null) {
      cancel(key);
    }
  }

  /** A descriptor stays open until each selector that held it has run. Any thread. */
  static void cancel(SelectionKey key) {
    key.cancel();
    key.selector().wakeup();
  }

  static String describe(IOException failure) {
    String message = failure.getMessage();
    return message == null ? failure.getClass().getSimpleName() : message;
  }
}
