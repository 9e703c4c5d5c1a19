package io.tensorferry.tests.channel;

import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.UnaryOperator;

/** A TCP relay on loopback in front of a test's listener, whose connections the test can cut. */
final class Relay implements AutoCloseable {
  private final ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
  private final Queue<Socket> sockets = new ConcurrentLinkedQueue<>();

  Relay(Endpoint target) throws IOException {
    this(target, UnaryOperator.identity());
  }

  /** {@code edit} gets each read of what the listener writes, as Latin-1. */
  Relay(Endpoint target, UnaryOperator<String> edit) throws IOException {
    start(
        () -> {
          while (true) {
            Socket dialler = server.accept();
            Socket listener = new Socket(target.host(), target.port());
            sockets.add(dialler);
            sockets.add(listener);
            start(() -> copy(dialler, listener, UnaryOperator.identity()));
            start(() -> copy(listener, dialler, edit));
          }
        });
  }

  Endpoint endpoint() {
    return Endpoint.of(server.getInetAddress().getHostAddress(), server.getLocalPort());
  }

  void cut() throws IOException {
    // A copy, since the next connection may come before this is done.
    for (Socket socket : List.copyOf(sockets)) {
      sockets.remove(socket);
      socket.close();
    }
  }

  @Override
  public void close() throws IOException {
    server.close();
    cut();
  }

  private static void copy(Socket from, Socket to, UnaryOperator<String> edit) throws IOException {
    try (from;
        to) {
      to.setTcpNoDelay(true);
      byte[] buffer = new byte[1 << 16];
      for (int count; (count = from.getInputStream().read(buffer)) >= 0; ) {
        String text = new String(buffer, 0, count, StandardCharsets.ISO_8859_1);
        to.getOutputStream().write(edit.apply(text).getBytes(StandardCharsets.ISO_8859_1));
      }
    }
  }

  private static void start(Work work) {
    Thread thread =
        new Thread(
            () -> {
              try {
                work.run();
              } catch (IOException closed) {
                // That is how each of these threads ends.
              }
            },
            "relay");
    thread.setDaemon(true);
    thread.start();
  }

  private interface Work {
    void run() throws IOException;
  }
}
