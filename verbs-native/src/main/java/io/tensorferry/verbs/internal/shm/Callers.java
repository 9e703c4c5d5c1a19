package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.security.MessageDigest;
import java.util.ArrayDeque;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Listens for the one caller that writes the right greeting. Any local process can find the
 * socket's name, so another caller costs only its own connection. Thread-safe.
 */
final class Callers {
  private final Poller poller;
  private final byte[] greeting;
  private final BiConsumer<SocketChannel, SelectionKey> onPeer;

  /** Only for the selector, which finds it readable while a caller waits. */
  private final SocketChannel listener;

  private final ArrayDeque<Caller> unknown = new ArrayDeque<>(1);
  private @Nullable SelectionKey listenerKey;

  /** {@code onPeer} runs on the loop, and takes over the socket. Off the loop. */
  Callers(
      Poller poller, byte[] gid, byte[] greeting, BiConsumer<SocketChannel, SelectionKey> onPeer) {
    this.poller = poller;
    this.greeting = greeting;
    this.onPeer = onPeer;
    listener = UnixSockets.toChannel(UnixSockets.listen(gid));
  }

  /** On the loop. */
  synchronized void start() {
    try {
      listenerKey = poller.register(listener, SelectionKey.OP_READ, this::accept);
    } catch (IOException closedAlready) {
      // The handshake has moved on.
    }
  }

  synchronized void close() {
    hangUp(listener, listenerKey);
    while (!unknown.isEmpty()) {
      unknown.getFirst().dismiss();
    }
  }

  private void accept() {
    Caller caller = takeCall();
    if (caller != null) {
      caller.run();
    }
  }

  private synchronized @Nullable Caller takeCall() {
    try {
      int fd = listener.isOpen() ? UnixSockets.accept(RawMemory.descriptorOf(listener)) : Libc.NONE;
      if (fd == Libc.NONE) {
        return null;
      }
      Caller caller = new Caller(UnixSockets.toChannel(fd));
      unknown.add(caller);
      caller.key = poller.register(caller.socket, SelectionKey.OP_READ, caller);
      if (unknown.size() > Rendezvous.MAX_SILENT_CALLERS) {
        unknown.getFirst().dismiss();
      }
      return caller;
    } catch (VerbsException | IOException outOfDescriptors) {
      // The listener would stay readable and keep the loop busy. The probe fails instead.
      close();
      return null;
    }
  }

  private static void hangUp(SocketChannel socket, @Nullable SelectionKey key) {
    try {
      socket.close();
    } catch (IOException ignored) {
      // The descriptor is gone all the same.
    }
    if (key != null) {
      // A descriptor stays open until its selector has run.
      key.selector().wakeup();
    }
  }

  private final class Caller implements Runnable {
    final SocketChannel socket;
    @Nullable SelectionKey key;
    private final ByteBuffer heard = ByteBuffer.allocate(greeting.length);

    Caller(SocketChannel socket) {
      this.socket = socket;
    }

    @Override
    public void run() {
      if (isPeer() && key != null) {
        onPeer.accept(socket, key);
      }
    }

    void dismiss() {
      unknown.remove(this);
      hangUp(socket, key);
    }

    private boolean isPeer() {
      synchronized (Callers.this) {
        try {
          if (socket.read(heard) >= 0 && heard.hasRemaining()) {
            return false;
          }
          if (!heard.hasRemaining() && MessageDigest.isEqual(greeting, heard.array())) {
            unknown.remove(this);
            close();
            return true;
          }
        } catch (IOException gone) {
          // Like any other stranger.
        }
        dismiss();
        return false;
      }
    }
  }
}
