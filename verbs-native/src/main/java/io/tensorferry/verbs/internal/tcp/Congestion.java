package io.tensorferry.verbs.internal.tcp;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import io.tensorferry.verbs.internal.memory.Mman;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.net.InetAddress;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;

/** Spares loopback connections the system's congestion control. */
final class Congestion {
  private static final int IPPROTO_TCP = 6;
  private static final int TCP_CONGESTION = 13;
  private static final byte[] RENO = "reno".getBytes(StandardCharsets.US_ASCII);

  private Congestion() {}

  /**
   * There is no network to share, and BBR's pacing would only hold the sender back. Reno does not
   * pace, and any user may choose it. Does nothing off Linux. The caller keeps the socket open.
   */
  static void relaxOnLoopback(SocketChannel socket) {
    InetAddress peer = socket.socket().getInetAddress();
    if (peer != null && peer.isLoopbackAddress() && Mman.AVAILABLE) {
      Calls.setsockopt(
          RawMemory.descriptorOf(socket), IPPROTO_TCP, TCP_CONGESTION, RENO, RENO.length);
    }
  }

  private static final class Calls {
    static {
      Native.register(Calls.class, NativeLibrary.getProcess());
    }

    static native int setsockopt(int fd, int level, int option, byte[] value, int bytes);
  }
}
