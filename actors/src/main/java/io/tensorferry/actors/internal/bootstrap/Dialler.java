package io.tensorferry.actors.internal.bootstrap;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.loop.KeyedExecutor;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.loop.Threads;
import io.tensorferry.actors.internal.scope.ChannelScope;
import io.tensorferry.actors.internal.security.Credentials;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.verbs.internal.tcp.TcpProvider;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.nio.channels.UnsupportedAddressTypeException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.List;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/** Brings up a dialling channel's link: looks the host up off the loop, then tries each address. */
public final class Dialler {
  /** A listener greets at once, so most connections are never prompted. */
  private static final Duration GREETING_PATIENCE = Duration.ofMillis(300);

  private final ChannelScope scope;
  private final PeerLink link;
  private final TcpProvider tcp;
  private final KeyedExecutor lookUps;
  private final Executor handshakes;
  private final Credentials credentials;
  private final ArrayDeque<InetAddress> untried = new ArrayDeque<>();
  private @Nullable SocketChannel socket;
  private Loop.Timer timer = Loop.Timer.NONE;

  public Dialler(
      ChannelScope scope,
      PeerLink link,
      Credentials credentials,
      Threads threads,
      TcpProvider tcp) {
    this.scope = scope;
    this.link = link;
    this.tcp = tcp;
    lookUps = threads.lookUps;
    this.credentials = credentials;
    handshakes = threads.handshakes.forKey(credentials.sources());
  }

  public void start() {
    Object key = List.of(link.peer.host(), credentials.sources());
    Runnable task = this::prepare;
    link.onClose(
        () -> {
          lookUps.cancel(key, task);
          abandon();
        });
    // Not one of the channel's jobs: a look-up holds no resource, so a close need not wait for it.
    lookUps.execute(key, task);
  }

  /** Off the loop. */
  private void prepare() {
    try {
      credentials.check();
    } catch (IOException e) {
      String problem = Text.reason(String.valueOf(e.getMessage()));
      scope.loop.execute(() -> link.end(Kind.LOCAL_FAILURE, problem));
      return;
    }
    List<InetAddress> found = lookUp(link.peer.host());
    scope.loop.execute(
        scope.guarded(
            () -> {
              untried.addAll(found);
              tryNext("the host is unknown: check its name");
            }));
  }

  private static List<InetAddress> lookUp(String host) {
    try {
      return List.of(InetAddress.getAllByName(host));
    } catch (UnknownHostException e) {
      return List.of();
    }
  }

  private void tryNext(String lastProblem) {
    abandon();
    if (untried.isEmpty()) {
      link.end(Kind.UNREACHABLE, lastProblem);
      return;
    }
    InetSocketAddress address = new InetSocketAddress(untried.removeFirst(), link.peer.port());
    SocketChannel opened;
    try {
      opened = SocketChannel.open();
    } catch (IOException e) {
      link.end(
          Kind.LOCAL_FAILURE, "cannot open a socket (" + e.getMessage() + "): check `ulimit -n`");
      return;
    }
    socket = opened;
    try {
      opened.configureBlocking(false);
      if (!untried.isEmpty()) {
        timer =
            scope.after(
                scope.settings.handshakeTimeout.dividedBy(untried.size() + 2L),
                () -> tryNext("nothing answered"));
      }
      if (opened.connect(address)) {
        finish(opened);
      } else {
        scope.loop.register(opened, SelectionKey.OP_CONNECT, () -> finish(opened));
      }
    } catch (IOException | UnsupportedAddressTypeException e) {
      onFailure(e);
    }
  }

  private void finish(SocketChannel connecting) {
    try {
      if (connecting.finishConnect()) {
        socket = null;
        timer.cancel();
        timer =
            scope.after(
                GREETING_PATIENCE, () -> link.bootstrap().promptIfSilent(credentials.usesSecret()));
        link.attach(
            tcp.dialled(
                scope.loop, connecting, credentials.tlsForDialling(link.peer.host(), handshakes)),
            SecretExchange.of(link, credentials, scope.loop, handshakes));
      }
    } catch (IOException e) {
      onFailure(e);
    }
  }

  private void onFailure(Exception e) {
    tryNext(
        "cannot connect ("
            + Text.reason(String.valueOf(e.getMessage()))
            + "): check that a listener runs at that address");
  }

  private void abandon() {
    timer.cancel();
    if (socket != null) {
      Sockets.close(socket);
      socket = null;
    }
  }
}
