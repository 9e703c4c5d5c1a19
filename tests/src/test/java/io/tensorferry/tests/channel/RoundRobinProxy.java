package io.tensorferry.tests.channel;

import io.tensorferry.actors.Endpoint;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.UnaryOperator;

/** Passes each connection on to the next of its listeners, and keeps what went by. */
final class RoundRobinProxy implements AutoCloseable {
  /** One connection's bytes. */
  record Recording(ByteArrayOutputStream fromDialler, ByteArrayOutputStream fromListener) {}

  final List<Recording> recordings = new CopyOnWriteArrayList<>();

  /** Gets each read of what a listener writes, one character for each byte. */
  volatile UnaryOperator<String> editFromListener = UnaryOperator.identity();

  private final ServerSocket server = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
  private final List<Socket> sockets = new CopyOnWriteArrayList<>();

  RoundRobinProxy(Endpoint... listeners) throws IOException {
    start(() -> accept(listeners));
  }

  Endpoint endpoint() {
    return Endpoint.of("127.0.0.1", server.getLocalPort());
  }

  /** All the bytes so far, one character each. */
  String seen() {
    StringBuilder text = new StringBuilder();
    for (Recording recording : recordings) {
      text.append(recording.fromDialler.toString(StandardCharsets.ISO_8859_1));
      text.append(recording.fromListener.toString(StandardCharsets.ISO_8859_1));
    }
    return text.toString();
  }

  @Override
  public void close() throws IOException {
    server.close();
    cut();
  }

  /** Closes the connections that there are now. */
  void cut() throws IOException {
    for (Socket socket : sockets) {
      socket.close();
    }
  }

  private void accept(Endpoint[] listeners) {
    try {
      while (true) {
        Socket front = server.accept();
        sockets.add(front);
        Endpoint next = listeners[recordings.size() % listeners.length];
        Socket back = new Socket(next.host(), next.port());
        sockets.add(back);
        Recording kept = new Recording(new ByteArrayOutputStream(), new ByteArrayOutputStream());
        recordings.add(kept);
        start(() -> copy(front, back, kept.fromDialler, UnaryOperator.identity()));
        start(() -> copy(back, front, kept.fromListener, editFromListener));
      }
    } catch (IOException closed) {
      // The test is over.
    }
  }

  private static void copy(
      Socket from, Socket to, ByteArrayOutputStream kept, UnaryOperator<String> edit) {
    byte[] buffer = new byte[8192];
    try {
      try {
        to.setTcpNoDelay(true);
        for (int bytes; (bytes = from.getInputStream().read(buffer)) >= 0; ) {
          kept.write(buffer, 0, bytes);
          String text = edit.apply(new String(buffer, 0, bytes, StandardCharsets.ISO_8859_1));
          to.getOutputStream().write(text.getBytes(StandardCharsets.ISO_8859_1));
        }
      } finally {
        to.shutdownOutput();
      }
    } catch (IOException reset) {
      // The other end sees the end of its stream.
    }
  }

  private static void start(Runnable work) {
    Thread thread = new Thread(work, "proxy");
    thread.setDaemon(true);
    thread.start();
  }
}
