package io.tensorferry.tests.faults;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.protocol.internal.BootstrapCodec;
import io.tensorferry.protocol.internal.BootstrapMessage;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.concurrent.CompletableFuture;

/**
 * Forwards one connection, but holds back one handshake message and all after it. That keeps the
 * end that awaits the message in one state.
 */
final class Relay implements AutoCloseable {
  private static final int PREAMBLE_BYTES = 8;
  private static final int HEADER_BYTES = 16;
  private static final int MESSAGE = 1;

  final CompletableFuture<Void> holding = new CompletableFuture<>();

  private final CompletableFuture<Void> released = new CompletableFuture<>();
  private final ServerSocket server = new ServerSocket(0, 1, InetAddress.getByName(Party.LOOPBACK));
  private final Socket listener = new Socket();
  private final Class<? extends BootstrapMessage> held;

  private interface Job {
    void run() throws IOException;
  }

  Relay(Endpoint target, Class<? extends BootstrapMessage> held, boolean fromDialler)
      throws IOException {
    this.held = held;
    start(
        () -> {
          try (Socket dialler = server.accept()) {
            listener.connect(new InetSocketAddress(target.host(), target.port()));
            CompletableFuture.allOf(
                    start(() -> forward(dialler, listener, fromDialler)),
                    start(() -> forward(listener, dialler, !fromDialler)))
                .join();
          }
        });
  }

  Endpoint endpoint() {
    return Endpoint.parse(Party.LOOPBACK + ":" + server.getLocalPort());
  }

  void release() {
    released.complete(null);
  }

  @Override
  public void close() throws IOException {
    release();
    server.close();
    listener.close();
  }

  private void forward(Socket from, Socket to, boolean holds) throws IOException {
    try {
      to.setTcpNoDelay(true);
      if (holds) {
        forwardUntilReleased(from.getInputStream(), to.getOutputStream());
      }
      from.getInputStream().transferTo(to.getOutputStream());
    } finally {
      to.shutdownOutput();
    }
  }

  private void forwardUntilReleased(InputStream from, OutputStream to) throws IOException {
    to.write(read(from, PREAMBLE_BYTES));
    while (!holding.isDone()) {
      ByteBuffer header = ByteBuffer.wrap(read(from, HEADER_BYTES)).order(ByteOrder.LITTLE_ENDIAN);
      byte[] payload = read(from, header.getInt(8));
      if (header.getInt(0) == MESSAGE && held.isInstance(BootstrapCodec.decode(payload))) {
        holding.complete(null);
        released.join();
      }
      to.write(header.array());
      to.write(payload);
    }
  }

  private static byte[] read(InputStream from, int length) throws IOException {
    byte[] bytes = new byte[length];
    new DataInputStream(from).readFully(bytes);
    return bytes;
  }

  private CompletableFuture<Void> start(Job job) {
    return CompletableFuture.runAsync(
        () -> {
          try {
            job.run();
          } catch (IOException e) {
            // Expected once an end is killed, and news only to a test that still waits.
            holding.completeExceptionally(e);
          }
        },
        task -> new Thread(task, "relay").start());
  }
}
