package io.tensorferry.verbs.internal.os;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.OptionalLong;

/**
 * Asks for one socket by {@code sock_diag(7)}, at a cost that does not grow with their number. The
 * layouts are those of {@code linux/netlink.h} and {@code linux/inet_diag.h}.
 */
public final class SocketDiagnostics implements SocketOwners {
  private static final int AF_INET = 2;
  private static final int AF_INET6 = 10;
  private static final int AF_NETLINK = 16;
  private static final int SOCK_DGRAM_CLOEXEC_NONBLOCK = 2 | 0x80000 | 0x800;
  private static final int NETLINK_SOCK_DIAG = 4;
  private static final int IPPROTO_TCP = 6;
  private static final short SOCK_DIAG_BY_FAMILY = 20;
  private static final short NLM_F_REQUEST = 1;
  private static final int LOOPBACK_INTERFACE = 1;
  private static final int ENOENT = 2;

  private static final int REQUEST_BYTES = 72;
  private static final int TYPE_OFFSET = 4;
  private static final int ERROR_OFFSET = 16;
  private static final int REMOTE_PORT_OFFSET = 22;
  private static final int UID_OFFSET = 80;
  private static final int INODE_OFFSET = 84;

  /** Kept for the life of the process, so that one that is short of descriptors can still ask. */
  private static int netlink = -1;

  @Override
  public OptionalLong ownerOf(InetSocketAddress local, InetSocketAddress remote, long sinceNs)
      throws IOException {
    ByteBuffer reply = exchange(request(local, remote));
    if (reply.getShort(TYPE_OFFSET) != SOCK_DIAG_BY_FAMILY) {
      int errno = -reply.getInt(ERROR_OFFSET);
      if (errno != ENOENT) {
        throw failure(errno);
      }
      return OptionalLong.empty();
    }
    // With no such connection, the kernel answers with any socket that listens on the local port.
    return reply.getShort(REMOTE_PORT_OFFSET) == port(remote) && reply.getInt(INODE_OFFSET) != 0
        ? OptionalLong.of(Integer.toUnsignedLong(reply.getInt(UID_OFFSET)))
        : OptionalLong.empty();
  }

  /** An IPv4 request also finds an IPv6 socket that has mapped addresses. */
  private static byte[] request(InetSocketAddress local, InetSocketAddress remote) {
    ByteBuffer out = ByteBuffer.allocate(REQUEST_BYTES).order(ByteOrder.LITTLE_ENDIAN);
    out.putInt(REQUEST_BYTES).putShort(SOCK_DIAG_BY_FAMILY).putShort(NLM_F_REQUEST).putLong(0);
    out.put((byte) (local.getAddress() instanceof Inet4Address ? AF_INET : AF_INET6));
    out.put((byte) IPPROTO_TCP).putShort((short) 0).putInt(-1); // No extensions, and any state.
    out.putShort(port(local)).putShort(port(remote));
    out.put(Arrays.copyOf(local.getAddress().getAddress(), 16));
    out.put(Arrays.copyOf(remote.getAddress().getAddress(), 16));
    return out.putInt(LOOPBACK_INTERFACE).putLong(-1).array(); // No cookie.
  }

  private static short port(InetSocketAddress address) {
    return Short.reverseBytes((short) address.getPort());
  }

  /** The kernel has answered by the time that the send returns. */
  private static synchronized ByteBuffer exchange(byte[] request) throws IOException {
    if (Jna.problem() != null) {
      throw new IOException("sock_diag " + Jna.problem());
    }
    if (netlink < 0) {
      netlink = Calls.socket(AF_NETLINK, SOCK_DGRAM_CLOEXEC_NONBLOCK, NETLINK_SOCK_DIAG);
    }
    byte[] reply = new byte[INODE_OFFSET + Integer.BYTES];
    if (netlink < 0
        || Calls.send(netlink, request, request.length, 0) < 0
        || Calls.recv(netlink, reply, reply.length, 0) < 0) {
      throw failure(Native.getLastError());
    }
    return ByteBuffer.wrap(reply).order(ByteOrder.LITTLE_ENDIAN);
  }

  private static IOException failure(int errno) {
    return new IOException("sock_diag failed with errno " + errno);
  }

  private static final class Calls {
    static {
      Native.register(Calls.class, NativeLibrary.getProcess());
    }

    static native int socket(int domain, int type, int protocol);

    static native long send(int fd, byte[] bytes, long count, int flags);

    static native long recv(int fd, byte[] bytes, long count, int flags);
  }
}
