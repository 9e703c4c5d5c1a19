package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.tests.channel.Rig.PATIENCE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

/** What goes wrong before a provider carries anything, and how one is chosen. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class ConnectingTest {
  private Rig rig;

  @BeforeAll
  void startWithoutRdma() {
    rig =
        new Rig("auto", "tensorferry { ibverbs.devices = [absent0], max-pending-connections = 4 }");
  }

  @AfterEach
  void nothingLeaks() {
    rig.finishTest();
  }

  @AfterAll
  void terminate() {
    rig.close();
  }

  @Test
  void nobodyListening() throws IOException {
    // Bound, so that no other process can start to listen there.
    try (Socket reserved = new Socket()) {
      reserved.bind(new InetSocketAddress("127.0.0.1", 0));
      Endpoint endpoint = Endpoint.of("127.0.0.1", reserved.getLocalPort());
      End client = rig.dial(endpoint, "");
      client.send(0, SMALL);
      assertThat(client.expectClosed(Kind.UNREACHABLE).reason().message())
          .contains(endpoint.toString(), "listener");
      client.expectAnswer(0, NOT_SENT);
    }
  }

  @Test
  void anUnknownHost() throws Exception {
    // In a JVM whose names come from an empty file, so that no name server is asked.
    Path hosts = Files.createTempFile("hosts", "");
    try (PeerProcess peer = new PeerProcess("-Djdk.net.hosts.file=" + hosts)) {
      assertThat(peer.ask("send tcp nowhere.invalid:7421 1 1"))
          .contains("UNREACHABLE", "nowhere.invalid", "unknown");
      assertThat(peer.ask("echo tcp nowhere.invalid:0 {}")).contains("nowhere.invalid", "unknown");
    } finally {
      Files.delete(hosts);
    }
  }

  @Test
  void aPortInUseIsFreeOnceItsListenersHandlerStops() {
    Inbox<Event> owner = new Inbox<>(rig);
    Listener first = Rig.await(rig.ferry.listen(Rig.ANY_PORT, owner.ref()));
    End server = rig.end();
    assertThatThrownBy(() -> Rig.await(rig.ferry.listen(first.endpoint(), server.ref())))
        .cause()
        .isInstanceOf(IOException.class)
        .hasMessageContainingAll(first.endpoint().toString(), "free port");

    owner.stop();
    Rig.await(first.whenClosed());
    try (Listener second = Rig.await(rig.ferry.listen(first.endpoint(), server.ref()))) {
      new Link(rig.dial(second.endpoint(), ""), server).expectAlive();
    }
  }

  @Test
  void aNamedProviderNeverFallsBack() {
    End server = rig.end();
    End client = rig.dial(rig.listen(server.ref(), ""), rig.settings("").withProvider("ibverbs"));
    client.send(0, SMALL);
    assertThat(client.expectClosed(Kind.INCOMPATIBLE).reason().message())
        .contains("ibverbs: ")
        .hasLineCount(1);
    client.expectAnswer(0, NOT_SENT);
    server.expectClosed(Kind.INCOMPATIBLE);
  }

  @Test
  void endsWithNoProviderInCommon() {
    End client = rig.dial(rig.listen(rig.end().ref(), "providers = [tcp]"), "providers = [shm]");
    assertThat(client.expectClosed(Kind.INCOMPATIBLE).reason().message()).contains("shm", "tcp");
  }

  @Test
  void autoChoosesSharedMemoryOnOneHost() {
    ChannelInfo info = rig.open().client().inspect();
    assertThat(info.provider()).isEqualTo("shm");
    assertThat(info.skippedProviders()).isEmpty();
  }

  @Test
  void autoSaysWhyEachBetterProviderIsNotInUse() {
    Link link = rig.open("", "providers = [ibverbs, tcp]");
    ChannelInfo info = link.client().inspect();
    assertThat(info.provider()).isEqualTo("tcp");
    assertThat(info.skippedProviders()).containsOnlyKeys("shm", "ibverbs");
    assertThat(info.skippedProviders().get("shm")).contains("the peer's settings");
    assertThat(info.skippedProviders().get("ibverbs"))
        .containsAnyOf("RDMA", "libibverbs", "absent0");
    link.expectAlive();
  }

  @Test
  void aSilentConnectionIsDroppedAtTheDeadline() throws IOException {
    Endpoint endpoint = rig.listen(rig.end().ref(), "handshake-timeout = 100ms");
    try (Socket silent = new Socket(endpoint.host(), endpoint.port())) {
      expectHangUp(silent);
    }
  }

  @Test
  void silentConnectionsCannotKeepAClientOut() throws IOException {
    End server = rig.end();
    Endpoint endpoint = rig.listen(server.ref(), "");
    List<Socket> silent = new ArrayList<>();
    try {
      for (int i = 0; i < 5; i++) {
        silent.add(new Socket(endpoint.host(), endpoint.port()));
      }
      expectHangUp(silent.get(0));
      new Link(rig.dial(endpoint, ""), server).expectAlive();
    } finally {
      for (Socket socket : silent) {
        socket.close();
      }
    }
  }

  @Test
  void aSilentListenerTimesOut() throws IOException {
    try (ServerSocket silent = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      End client =
          rig.dial(Endpoint.of("127.0.0.1", silent.getLocalPort()), "handshake-timeout = 100ms");
      CloseReason reason = client.first(Closed.class).reason();
      assertThat(reason.isFailure()).isTrue();
      assertThat(reason.message()).contains("handshake-timeout");
    }
  }

  @Test
  void aRequestThatNobodyAnswersIsRejected() {
    End client = rig.dial(rig.listenForRequests(new Inbox<>(rig), "handshake-timeout = 500ms"), "");
    assertThat(client.expectClosed(Kind.REJECTED).reason().message()).contains("handshake-timeout");
  }

  /** Fails with a timeout if the other side keeps the connection open. */
  static void expectHangUp(Socket socket) throws IOException {
    socket.setSoTimeout((int) PATIENCE.toMillis());
    try {
      socket.getInputStream().readAllBytes();
    } catch (java.net.SocketException e) {
      assertThat(e).hasMessageContaining("reset");
    }
  }
}
