package io.tensorferry.actors.internal.bootstrap;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.internal.config.ChannelConfig;
import io.tensorferry.actors.internal.loop.Logs;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.loop.Threads;
import io.tensorferry.actors.internal.security.Credentials;
import io.tensorferry.actors.internal.security.LocalUsers;
import io.tensorferry.verbs.internal.tcp.TcpProvider;
import io.tensorferry.verbs.internal.tcp.Tls;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.InetSocketAddress;
import java.net.StandardProtocolFamily;
import java.net.UnknownHostException;
import java.nio.channels.SelectionKey;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.channels.UnsupportedAddressTypeException;
import java.time.Duration;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** One listening socket, and the connections that it has taken but that are not yet channels. */
public final class Acceptor {
  private static final int ACCEPTS_PER_TURN = 16;
  private static final Duration RETRY_DELAY = Duration.ofMillis(100);

  /** What all of an actor system's listeners share. */
  public record Shared(Threads threads, TcpProvider tcp, int maxPendingConnections) {}

  private final Shared shared;
  final ChannelConfig settings;
  final Credentials credentials;
  final RefusalLog refusals = new RefusalLog();
  final Executor handshakes;

  /** Null unless it is a dialler's user that decides. */
  final @Nullable LocalUsers users;

  private final @Nullable Tls tls;
  private final Loop loop;
  private final ServerSocketChannel server;
  private final Consumer<PendingConnection> onRequest;

  /** Oldest first. Guarded by itself, since the connections are spread over all loops. */
  private final Set<PendingConnection> pending = new LinkedHashSet<>();

  private @Nullable SelectionKey key;
  private boolean failing;
  private boolean sparesOffered;

  /** Off the loop. */
  public Acceptor(
      Shared shared,
      ServerSocketChannel server,
      ChannelConfig settings,
      Credentials credentials,
      Consumer<PendingConnection> onRequest)
      throws IOException {
    this.shared = shared;
    this.credentials = credentials;
    loop = shared.threads.firstLoop();
    this.server = server;
    this.settings = settings;
    this.onRequest = onRequest;
    handshakes = shared.threads.handshakes.forKey(this);
    tls = credentials.tlsForListening(handshakes);
    users =
        credentials.admitsByUser()
            ? LocalUsers.of((InetSocketAddress) server.getLocalAddress())
            : null;
  }

  /** Binds a socket, or fails with a message that names the cause and the remedy. Off the loop. */
  public static ServerSocketChannel bind(
      Endpoint endpoint, ChannelConfig settings, Credentials credentials, int backlog)
      throws IOException {
    InetSocketAddress address = new InetSocketAddress(endpoint.host(), endpoint.port());
    if (address.isUnresolved()) {
      throw new UnknownHostException(
          "cannot listen on " + endpoint + ": the host is unknown: check its name");
    }
    try {
      credentials.checkListener(address.getAddress(), settings.providers);
    } catch (IOException e) {
      throw new IOException("cannot listen on " + endpoint + ": " + e.getMessage(), e);
    }
    // By family, or an IPv4 wildcard would also listen on IPv6 and report itself as [::].
    ServerSocketChannel server =
        address.getAddress() instanceof Inet4Address
            ? ServerSocketChannel.open(StandardProtocolFamily.INET)
            : ServerSocketChannel.open();
    try {
      server.bind(address, backlog).configureBlocking(false);
      return server;
    } catch (IOException | UnsupportedAddressTypeException e) {
      Sockets.close(server);
      throw new IOException(
          "cannot listen on "
              + endpoint
              + " ("
              + e.getMessage()
              + "): choose a free port on an address of this host",
          e);
    }
  }

  /** On the loop. */
  public void start() throws IOException {
    key = loop.register(server, SelectionKey.OP_ACCEPT, this::accept);
  }

  /** Has {@link #close} leave alone the peers whose request the owner has. On the loop. */
  public void spareOffered() {
    sparesOffered = true;
  }

  /** Channels that were accepted go on. On the loop. */
  public void close() {
    Sockets.close(server);
    synchronized (pending) {
      for (PendingConnection connection : List.copyOf(pending)) {
        if (!sparesOffered || !connection.isOffered()) {
          connection.reject("the listener has closed");
        }
      }
    }
  }

  /** On the connection's loop. */
  void offer(PendingConnection request) {
    onRequest.accept(request);
  }

  /** On the connection's loop. */
  void forget(PendingConnection connection) {
    synchronized (pending) {
      pending.remove(connection);
    }
  }

  private void accept() {
    try {
      for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        SocketChannel socket = server.accept();
        if (socket == null) {
          failing = false;
          return;
        }
        admit(socket);
      }
    } catch (IOException e) {
      pause(e);
    }
  }

  private void admit(SocketChannel socket) {
    Loop home = shared.threads.nextLoop();
    PendingConnection connection =
        new PendingConnection(
            this, home, (InetSocketAddress) socket.socket().getRemoteSocketAddress());
    synchronized (pending) {
      pending.add(connection);
      home.execute(() -> connection.start(shared.tcp.accepted(home, socket, tls)));
      // The oldest goes, so that silent connections cannot keep a real client out.
      if (pending.size() > shared.maxPendingConnections) {
        dropOldest(1, "too many connections are waiting (tensorferry.max-pending-connections)");
      }
    }
  }

  private void dropOldest(int count, String reason) {
    for (PendingConnection oldest : pending.stream().limit(count).toList()) {
      pending.remove(oldest);
      oldest.reject(reason);
    }
  }

  // Out of descriptors, most likely. The socket stays ready, so retrying at once would spin.
  private void pause(IOException cause) {
    if (!failing) {
      Logs.LISTENER.warn("Cannot accept connections ({}): check `ulimit -n`", cause.getMessage());
    }
    failing = true;
    // Silent connections may hold them all, if `ulimit -n` is below the limit of pending ones.
    synchronized (pending) {
      dropOldest(pending.size() / 2, "the listener is out of descriptors (`ulimit -n`)");
    }
    SelectionKey paused = requireNonNull(key);
    paused.interestOps(0);
    loop.schedule(
        RETRY_DELAY.toNanos(),
        () -> {
          if (paused.isValid()) {
            paused.interestOps(SelectionKey.OP_ACCEPT);
          }
        });
  }
}
