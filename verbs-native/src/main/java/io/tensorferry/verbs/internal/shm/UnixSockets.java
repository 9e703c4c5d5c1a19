package io.tensorferry.verbs.internal.shm;

import com.sun.jna.Native;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.StandardSocketOptions;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import org.jspecify.annotations.Nullable;

/** Abstract Unix stream sockets that never block, raise no signal and close on exec. */
final class UnixSockets {
  static final int BACKLOG = 64;

  private static final int AF_UNIX = 1;
  private static final int SOCK_STREAM = 1;
  private static final int CLOEXEC = 0x80000;
  private static final int NONBLOCK_CLOEXEC = 0x800 | CLOEXEC;
  private static final int POLLRDHUP = 0x2000;
  private static final int MSG_NOSIGNAL = 0x4000;
  private static final int MSG_CMSG_CLOEXEC = 0x40000000;
  private static final long SOL_SOCKET_SCM_RIGHTS = 1L << 32 | 1;

  /** The default holds a fifth of a chunk. The system lowers this to its own limit. */
  private static final int SEND_BUFFER_BYTES = 1 << 20;

  // One block holds a struct msghdr (56 bytes), its iovec, its cmsghdr and the data.
  private static final int MSG_IOV = 16;
  private static final int MSG_IOVLEN = 24;
  private static final int MSG_CONTROL = 32;
  private static final int MSG_CONTROLLEN = 40;
  private static final int IOVEC = 56;
  private static final int CMSG = 72;
  private static final int CMSG_KIND = CMSG + 8;
  private static final int CMSG_FD = CMSG + 16;
  private static final int DATA = 96;

  // CMSG_LEN of one descriptor. CMSG_SPACE's padding would let the kernel install a second one.
  private static final int CMSG_BYTES = 20;

  /** A descriptor, or {@link Libc#NONE}, and the bytes that came with it. */
  @SuppressWarnings("ArrayRecordComponent")
  record Parcel(byte[] bytes, int fd) {}

  private UnixSockets() {}

  static int listen(byte[] gid) {
    byte[] address = address(gid);
    int fd = open();
    try {
      Libc.checked("bind", Libc.bind(fd, address, address.length));
      Libc.checked("listen", Libc.listen(fd, BACKLOG));
      return fd;
    } catch (VerbsException e) {
      Libc.discard(fd);
      throw e;
    }
  }

  /** Succeeds as soon as the connection is in the listener's backlog. */
  static int connect(byte[] gid) {
    byte[] address = address(gid);
    int fd = open();
    if (Libc.connect(fd, address, address.length) == 0) {
      return fd;
    }
    int errno = Libc.errno();
    Libc.discard(fd);
    throw new VerbsException(
        "connect",
        errno,
        errno == Libc.ECONNREFUSED
            ? "the peer is on another host, is in another network namespace or has left; shm"
                + " needs both ends in one network namespace"
            : "the peer's Unix socket takes no connection; check the security policy, or use tcp");
  }

  /** Returns {@link Libc#NONE} if nobody waits. */
  static int accept(int listener) {
    int fd = Libc.accept4(listener, 0, 0, NONBLOCK_CLOEXEC);
    return fd < 0 && Libc.errno() == Libc.EAGAIN ? Libc.NONE : Libc.checked("accept4", fd);
  }

  /**
   * Takes over a descriptor. The JDK has no abstract names, but only its own channels can join a
   * loop's selector, which wakes the loop with no other thread in between.
   */
  static SocketChannel toChannel(int fd) {
    try {
      SocketChannel channel = SocketChannel.open(StandardProtocolFamily.UNIX);
      try {
        Libc.checked("dup3", Libc.dup3(fd, RawMemory.descriptorOf(channel), CLOEXEC));
        channel.configureBlocking(false);
        channel.setOption(StandardSocketOptions.SO_SNDBUF, SEND_BUFFER_BYTES);
        RawMemory.markConnected(channel);
        return channel;
      } catch (IOException | RuntimeException e) {
        channel.close();
        throw e;
      }
    } catch (IOException | UnsupportedOperationException e) {
      throw new VerbsException(
          "cannot use a Unix socket (" + e + "): check `ulimit -n`, or use tcp", e);
    } finally {
      Libc.discard(fd);
    }
  }

  /** False once the other end has shut the socket down, even if there is more to read. */
  static boolean isHeld(int socket) {
    // A struct pollfd. A hang-up or an error is reported unasked.
    int[] watched = {socket, POLLRDHUP};
    int events;
    do {
      events = Libc.poll(watched, 1, 0);
    } while (events < 0 && Libc.errno() == Libc.EINTR);
    return Libc.checked("poll", events) == 0;
  }

  static void sendParcel(int socket, byte[] bytes, int fd) {
    long message = newMessage(bytes.length);
    try {
      RawMemory.copy(bytes, 0, message + DATA, bytes.length);
      RawMemory.putLong(message + CMSG, CMSG_BYTES);
      RawMemory.putLong(message + CMSG_KIND, SOL_SOCKET_SCM_RIGHTS);
      RawMemory.putInt(message + CMSG_FD, fd);
      if (Libc.sendmsg(socket, message, MSG_NOSIGNAL) != bytes.length) {
        throw Libc.failure("sendmsg");
      }
    } finally {
      Native.free(message);
    }
  }

  /** Returns null if nothing has arrived yet, and an empty parcel if nothing will. */
  static @Nullable Parcel receiveParcel(int socket, int maxBytes) {
    long message = newMessage(maxBytes);
    try {
      int count = (int) Libc.recvmsg(socket, message, MSG_CMSG_CLOEXEC);
      if (count < 0) {
        return Libc.errno() == Libc.EAGAIN ? null : new Parcel(new byte[0], Libc.NONE);
      }
      byte[] bytes = new byte[count];
      RawMemory.copy(message + DATA, bytes, 0, count);
      boolean hasFd =
          RawMemory.getLong(message + CMSG) == CMSG_BYTES
              && RawMemory.getLong(message + CMSG_KIND) == SOL_SOCKET_SCM_RIGHTS;
      return new Parcel(bytes, hasFd ? RawMemory.getInt(message + CMSG_FD) : Libc.NONE);
    } finally {
      Native.free(message);
    }
  }

  /** Writes one byte. A full socket is readable already, and a closed one needs no waking. */
  static void ring(int socket, byte[] scratch) {
    Libc.send(socket, scratch, 1, MSG_NOSIGNAL);
  }

  /** Reads and drops some of what waits. Returns false once the other end has closed. */
  static boolean skip(int socket, byte[] scratch) {
    long count = Libc.recv(socket, scratch, scratch.length, 0);
    return count > 0 || (count < 0 && Libc.errno() == Libc.EAGAIN);
  }

  private static int open() {
    return Libc.checked("socket", Libc.socket(AF_UNIX, SOCK_STREAM | NONBLOCK_CLOEXEC, 0));
  }

  // A struct sockaddr_un.
  private static byte[] address(byte[] gid) {
    String name = "\0\0\0" + SocketNames.here(gid);
    byte[] address = name.getBytes(StandardCharsets.US_ASCII);
    address[0] = AF_UNIX;
    return address;
  }

  private static long newMessage(int dataBytes) {
    long message = Native.malloc((long) DATA + dataBytes);
    if (message == 0) {
      throw new VerbsException("malloc failed: free some memory");
    }
    RawMemory.fill(message, DATA, (byte) 0);
    RawMemory.putLong(message + MSG_IOV, message + IOVEC);
    RawMemory.putLong(message + MSG_IOVLEN, 1);
    RawMemory.putLong(message + MSG_CONTROL, message + CMSG);
    RawMemory.putLong(message + MSG_CONTROLLEN, CMSG_BYTES);
    RawMemory.putLong(message + IOVEC, message + DATA);
    RawMemory.putLong(message + IOVEC + Long.BYTES, dataBytes);
    return message;
  }
}
