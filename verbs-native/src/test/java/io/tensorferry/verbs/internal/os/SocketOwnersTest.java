package io.tensorferry.verbs.internal.os;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.abort;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.StandardProtocolFamily;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@EnabledOnOs(value = OS.LINUX, disabledReason = "only Linux tells a socket's user")
class SocketOwnersTest {
  @ParameterizedTest
  @CsvSource({"127.0.0.1, INET", "127.0.0.1, INET6", "::1, INET6"})
  void aSocketHasAnOwnerOnlyWhileItIsOpen(String host, StandardProtocolFamily family)
      throws IOException {
    long self = (Integer) Files.getAttribute(Path.of("/proc/self"), "unix:uid");
    try (ServerSocketChannel server = listen(host, family);
        SocketChannel client = SocketChannel.open(family)) {
      InetSocketAddress listener = (InetSocketAddress) server.getLocalAddress();
      client.connect(listener);
      InetSocketAddress dialler = (InetSocketAddress) client.getLocalAddress();
      List<SocketOwners> all = sources(listener);
      for (SocketOwners owners : all) {
        assertThat(owners.ownerOf(dialler, listener, System.nanoTime())).hasValue(self);
      }
      // The kernel still lists it, since the other end is open.
      client.close();
      for (SocketOwners owners : all) {
        assertThat(owners.ownerOf(dialler, listener, System.nanoTime())).isEmpty();
      }
    }
  }

  @Test
  void aListeningSocketIsFoundAndDoesNotPassForAConnection() throws IOException {
    try (ServerSocketChannel server = listen("127.0.0.1", StandardProtocolFamily.INET)) {
      InetSocketAddress listener = (InetSocketAddress) server.getLocalAddress();
      for (SocketOwners owners : sources(listener)) {
        long nowNs = System.nanoTime();
        assertThat(owners.ownerOf(listener, new InetSocketAddress("0.0.0.0", 0), nowNs))
            .isPresent();
        assertThat(owners.ownerOf(listener, new InetSocketAddress("127.0.0.1", 1), nowNs))
            .isEmpty();
      }
    }
  }

  private static ServerSocketChannel listen(String host, StandardProtocolFamily family) {
    try {
      return ServerSocketChannel.open(family).bind(new InetSocketAddress(host, 0));
    } catch (IOException | UnsupportedOperationException e) {
      return abort("this host has no " + family + " on " + host);
    }
  }

  private static List<SocketOwners> sources(InetSocketAddress listener) {
    SocketOwners table = new SocketTable(listener.getPort());
    try {
      new SocketDiagnostics().ownerOf(listener, listener, 0);
      return List.of(table, new SocketDiagnostics());
    } catch (IOException e) {
      return abort(e.getMessage());
    }
  }
}
