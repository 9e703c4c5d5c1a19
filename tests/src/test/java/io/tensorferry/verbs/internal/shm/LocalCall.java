package io.tensorferry.verbs.internal.shm;

import java.io.IOException;
import java.nio.channels.SocketChannel;

/** Lets a scripted peer reach the socket that a listener's address names. */
public final class LocalCall {
  private LocalCall() {}

  /** A socket that blocks. */
  public static SocketChannel to(byte[] gid) throws IOException {
    SocketChannel socket = UnixSockets.toChannel(UnixSockets.connect(gid));
    socket.configureBlocking(true);
    return socket;
  }
}
