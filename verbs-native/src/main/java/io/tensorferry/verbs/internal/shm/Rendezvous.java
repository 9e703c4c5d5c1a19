package io.tensorferry.verbs.internal.shm;

import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/**
 * The listening socket at which the peer shows our token and hands over its memfd. Any local
 * process can find the socket's name, so a caller without the token costs only its own connection.
 */
final class Rendezvous {
  static final int NAME_BYTES = 16;
  static final int MAX_SILENT_CALLERS = 8;

  /** The peer's connection, and its memfd or {@link Libc#NONE}. The taker closes both. */
  record Arrival(int socket, int file) {}

  private final byte[] gid = new byte[NAME_BYTES];
  private final byte[] token = new byte[NAME_BYTES];

  // Accepted with nothing to read yet, as the peer is between its connect and its sendmsg.
  private final ArrayDeque<Integer> silent = new ArrayDeque<>(1);
  private int listener;

  Rendezvous(SecureRandom random) {
    random.nextBytes(gid);
    random.nextBytes(token);
    listener = UnixSockets.listen(gid);
  }

  byte[] gid() {
    return gid.clone();
  }

  byte[] token() {
    return token.clone();
  }

  /** Returns the peer and stops listening, or returns null if it has not called. Never blocks. */
  @Nullable Arrival admit() {
    // Enough turns to reach the end of the backlog, but not to follow a flood for ever.
    int earlier = silent.size();
    for (int turn = 0; turn <= earlier + UnixSockets.BACKLOG; turn++) {
      int socket = turn < earlier ? silent.remove() : UnixSockets.accept(listener);
      if (socket == Libc.NONE) {
        break;
      }
      Arrival arrival = examine(socket);
      if (arrival != null) {
        close();
        return arrival;
      }
    }
    return null;
  }

  void close() {
    listener = Libc.discard(listener);
    while (!silent.isEmpty()) {
      Libc.discard(silent.remove());
    }
  }

  private @Nullable Arrival examine(int socket) {
    UnixSockets.Parcel parcel = UnixSockets.receiveParcel(socket, NAME_BYTES);
    if (parcel == null) {
      silent.add(socket);
      if (silent.size() > MAX_SILENT_CALLERS) {
        Libc.discard(silent.remove());
      }
      return null;
    }
    if (MessageDigest.isEqual(token, parcel.bytes())) {
      return new Arrival(socket, parcel.fd());
    }
    Libc.discard(parcel.fd());
    Libc.discard(socket);
    return null;
  }
}
