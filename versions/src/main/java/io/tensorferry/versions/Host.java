package io.tensorferry.versions;

import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Tells which processes can share memory. */
final class Host {
  /** Empty if it is unknown. */
  static final String OWN = read();

  private Host() {}

  static boolean same(String one, String other) {
    return !one.isEmpty() && one.equals(other);
  }

  static boolean isLoopback(Endpoint endpoint) throws UnknownHostException {
    return InetAddress.getByName(endpoint.host()).isLoopbackAddress();
  }

  private static String read() {
    try {
      return String.join(
          " ",
          Files.readString(Path.of("/proc/sys/kernel/random/boot_id")).strip(),
          Files.readSymbolicLink(Path.of("/proc/self/ns/net")).toString(),
          Files.readSymbolicLink(Path.of("/proc/self/ns/pid")).toString(),
          Files.getAttribute(Path.of("/proc/self"), "unix:uid").toString());
    } catch (IOException | UnsupportedOperationException e) {
      return "";
    }
  }
}
