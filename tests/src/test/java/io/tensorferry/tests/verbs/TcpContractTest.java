package io.tensorferry.tests.verbs;

import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.Provider;
import io.tensorferry.verbs.internal.tcp.TcpProvider;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectionKey;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;

class TcpContractTest extends ProviderContract {
  @Override
  protected Provider provider(int nics, boolean dialler) {
    return new TcpProvider(nics);
  }

  @Override
  protected Both<Bootstrap> bootstraps(Both<Provider> providers, Both<TestLoop> loops)
      throws IOException {
    TcpProvider dialler = (TcpProvider) providers.near();
    TcpProvider acceptor = (TcpProvider) providers.far();
    ServerSocketChannel listener = closeAfterTest(ServerSocketChannel.open());
    listener.bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
    SocketChannel dialled = SocketChannel.open(listener.getLocalAddress());
    SocketChannel accepted = listener.accept();
    listener.configureBlocking(false);
    TestLoop home = loops.far();
    Runnable acceptLane = () -> acceptLane(listener, acceptor, home);
    home.call(() -> home.register(listener, SelectionKey.OP_ACCEPT, acceptLane));
    return new Both<>(
        loops.near().call(() -> dialler.dialled(loops.near(), dialled)),
        home.call(() -> acceptor.accepted(home, accepted)));
  }

  private static void acceptLane(ServerSocketChannel listener, TcpProvider provider, Poller loop) {
    try {
      SocketChannel socket = listener.accept();
      if (socket != null) {
        provider.accepted(loop, socket);
      }
    } catch (ClosedChannelException expected) {
      // The test is over.
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
