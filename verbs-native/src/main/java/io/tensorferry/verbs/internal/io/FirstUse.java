package io.tensorferry.verbs.internal.io;

import io.tensorferry.verbs.internal.memory.Mman;
import java.io.IOException;
import java.nio.channels.SocketChannel;

/**
 * The JDK's sockets and JNA open files in static initializers, and one that fails stays failed for
 * the life of the JVM. So they must not first run in a process that is briefly out of descriptors.
 */
final class FirstUse {
  private FirstUse() {}

  static void bringForward() throws IOException {
    try (SocketChannel socket = SocketChannel.open()) {
      var unused = socket.supportedOptions();
    }
    var unused = Mman.AVAILABLE;
  }
}
