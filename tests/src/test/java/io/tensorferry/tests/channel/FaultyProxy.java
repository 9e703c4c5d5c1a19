package io.tensorferry.tests.channel;

import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** Stands in front of a listener, and lets a test do harm to what its diallers send. */
public final class FaultyProxy implements AutoCloseable {
  /** Sees each run of bytes before it is passed on. Throwing breaks that connection. */
  public interface Fault {
    /** {@code connection} counts from 0, and {@code offset} is within its stream. */
    void apply(int connection, long offset, byte[] bytes, int length) throws IOException;
  }

  private final ServerSocket server = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
  private final List<Socket> sockets = new CopyOnWriteArrayList<>();

  public FaultyProxy(Endpoint listener, Fault fault) throws IOException {
    new Thread(() -> accept(listener, fault), "faulty-proxy").start();
  }

  /** Changes one bit, this far into each connection. */
  public static Fault flipBitAt(long position) {
    return (connection, offset, bytes, length) -> {
      if (offset <= position && position < offset + length) {
        bytes[(int) (position - offset)] ^= 1;
      }
    };
  }

  public Endpoint endpoint() {
    return Endpoint.of("127.0.0.1", server.getLocalPort());
  }

  @Override
  public void close() throws IOException {
    server.close();
    for (Socket socket : sockets) {
      socket.close();
    }
  }

  private void accept(Endpoint listener, Fault fault) {
    try {
      for (int count = 0; ; count++) {
        Socket front = server.accept();
        Socket back = new Socket(listener.host(), listener.port());
        sockets.addAll(List.of(front, back));
        pass(count, front, back, fault);
        pass(count, back, front, (connection, offset, bytes, length) -> {});
      }
    } catch (IOException closed) {
      // The test is over.
    }
  }

  private static void pass(int connection, Socket from, Socket to, Fault fault) {
    Runnable copy =
        () -> {
          byte[] bytes = new byte[8192];
          try {
            try {
              to.setTcpNoDelay(true);
              int length;
              for (long at = 0; (length = from.getInputStream().read(bytes)) >= 0; at += length) {
                fault.apply(connection, at, bytes, length);
                to.getOutputStream().write(bytes, 0, length);
              }
            } finally {
              to.shutdownOutput();
            }
          } catch (IOException broken) {
            // The other end sees the end of its stream, and closes in turn.
          }
        };
    new Thread(copy, "faulty-proxy").start();
  }
}
