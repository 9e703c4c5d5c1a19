package io.tensorferry.verbs.internal.tcp;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import io.tensorferry.verbs.internal.memory.Mman;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.nio.channels.SocketChannel;

/** Reads Linux's {@code struct tcp_info}, whose layout is that of {@code linux/tcp.h}. */
final class TcpInfo {
  private static final int IPPROTO_TCP = 6;
  private static final int TCP_INFO = 11;
  private static final int SEGS_IN_OFFSET = 140;

  private TcpInfo() {}

  /**
   * Counts every segment, also bare acknowledgements and keep-alive probes. It is 0 where that
   * cannot be had: a failed call, or a kernel before 4.2, leaves the field as it was. The caller
   * keeps the socket open.
   */
  static int segmentsIn(SocketChannel socket) {
    int[] info = new int[SEGS_IN_OFFSET / Integer.BYTES + 1];
    if (Mman.AVAILABLE) {
      int[] bytes = {info.length * Integer.BYTES};
      Calls.getsockopt(RawMemory.descriptorOf(socket), IPPROTO_TCP, TCP_INFO, info, bytes);
    }
    return info[info.length - 1];
  }

  private static final class Calls {
    static {
      Native.register(Calls.class, NativeLibrary.getProcess());
    }

    static native int getsockopt(int fd, int level, int option, int[] value, int[] bytes);
  }
}
