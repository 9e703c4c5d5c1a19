package io.tensorferry.tests.channel;

import static io.tensorferry.tests.channel.Authority.LOOPBACK;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.tests.channel.Authority.Identity;
import java.io.IOException;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A listener among connections that are not its clients'. */
class StrangersTest extends AdmissionSuite {
  private static final String MADE_UP_LANE = "TFERRY\1\1" + "0123456789abcdef";

  enum Guard {
    NONE,
    SECRET,
    TLS
  }

  @ParameterizedTest
  @EnumSource
  void aClientConnectsPastAThousandSilentOrGarbageConnections(Guard guard) throws IOException {
    ChannelSettings settings = settings(guard);
    End server = rig.end();
    Endpoint endpoint = listen(server, settings);
    Random random = new Random(5);
    // Most are the start of something valid, which the listener must go on waiting for.
    List<String> openings = List.of("", "TFE", "TFERRY\1\0\1\0\0\0", "\u0016\3\1\2\0\1", "");
    List<Socket> held = new ArrayList<>();
    try {
      for (int i = 0; i < 1000; i++) {
        byte[] noise = new byte[i % 5 == 4 ? 200 : 0];
        random.nextBytes(noise);
        held.add(send(endpoint, openings.get(i % 5) + new String(noise, ISO_8859_1)));
      }
      long startNs = System.nanoTime();
      End client = rig.dial(endpoint, settings);
      client.first(Established.class);
      System.out.printf(
          "%s: established in %d ms%n", guard, (System.nanoTime() - startNs) / 1_000_000);
      new Link(client, server).expectAlive();
      assertThat(rig.log.text()).doesNotContain("Refused");
    } finally {
      for (Socket socket : held) {
        socket.close();
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void healthProbesReachNeitherTheLogNorTheHandler(Guard guard) throws IOException {
    End server = rig.end();
    Endpoint endpoint = listen(server, settings(guard));
    try (Socket reset = send(endpoint, "")) {
      reset.setSoLinger(true, 0);
    }
    for (String probe : List.of("", "GET /health HTTP/1.1\r\n\r\n", "\u0016\3\0\0\4\1\0\0\0")) {
      try (Socket socket = send(endpoint, probe)) {
        if (probe.isEmpty()) {
          socket.shutdownOutput();
        }
        ConnectingTest.expectHangUp(socket);
      }
    }
    server.flush();
    assertThat(server.all(Event.class)).isEmpty();
    assertThat(rig.log.text()).doesNotContain(Listener.class.getName(), "ERROR");
  }

  @ParameterizedTest
  @EnumSource
  void aClientWorksThroughARoundRobinProxy(Guard guard) throws IOException {
    ChannelSettings settings = settings(guard);
    try (Rig near = new Rig("tcp", "");
        Rig far = new Rig("tcp", "")) {
      End first = near.end();
      End second = far.end();
      try (RoundRobinProxy proxy =
          new RoundRobinProxy(listen(near, first, settings), listen(far, second, settings))) {
        new Link(near.dial(proxy.endpoint(), settings), first).expectAlive();
        new Link(near.dial(proxy.endpoint(), settings), second).expectAlive();
      }
    }
  }

  @Test
  void aLaneIsDroppedIfItReachesAnotherProcess() throws IOException {
    ChannelSettings settings = settings(Guard.SECRET);
    try (Rig far = new Rig("tcp", TWO_NICS)) {
      expectOnlySomeLanes(settings, listen(far, far.end(), settings));
    }
  }

  @Test
  void aLaneIsDroppedIfItReachesAnotherCertificate() throws IOException {
    Authority authority = Authority.create(directory, "root");
    ChannelSettings settings = authority.issue("one", LOOPBACK).applyTo(open);
    // In one actor system, so the other listener knows the token.
    Endpoint other = listen(rig.end(), authority.issue("two", LOOPBACK).applyTo(open));
    expectOnlySomeLanes(settings, other);
  }

  @Test
  void aLaneWithAMadeUpTokenGetsNoByte() throws Exception {
    try (Socket lane = send(listen(rig.end(), open.withSecret("lanes")), MADE_UP_LANE)) {
      assertThat(lane.getInputStream().read()).isEqualTo(-1);
    }
    Authority authority = Authority.create(directory, "root");
    Identity trusted = authority.issue("end", LOOPBACK);
    Endpoint endpoint = listen(rig.end(), trusted.applyTo(open));
    try (Socket lane =
        authority
            .contextOf(trusted)
            .getSocketFactory()
            .createSocket(send(endpoint, ""), endpoint.host(), endpoint.port(), true)) {
      lane.getOutputStream().write(MADE_UP_LANE.getBytes(ISO_8859_1));
      assertThat(lane.getInputStream().read()).isEqualTo(-1);
    }
  }

  @Test
  void refusalsCannotFloodTheLog() {
    Endpoint endpoint = listen(rig.end(), open.withSecret("right"));
    long startNs = System.nanoTime();
    for (int i = 0; i < 5; i++) {
      expectRefused(endpoint, open.withSecret("wrong"));
    }
    long intervals = (System.nanoTime() - startNs) / 10_000_000_000L;
    assertThat(rig.log.text().lines().filter(line -> line.contains("Refused")).count())
        .isBetween(1L, 1 + intervals);
  }

  @Test
  void aListenerBeyondLoopbackNeedsASecretOrTlsOrToBeToldInsecure() throws IOException {
    Endpoint everywhere = Endpoint.parse("0.0.0.0:0");
    End server = rig.end();
    assertThatThrownBy(() -> Rig.await(rig.ferry.listen(everywhere, server.ref(), open)))
        .cause()
        .isInstanceOf(IOException.class)
        .hasMessageContainingAll("0.0.0.0", "secret-file", "tls-cert", "insecure");
    for (ChannelSettings allowed :
        List.of(rig.settings("insecure = on"), settings(Guard.SECRET), settings(Guard.TLS))) {
      try (Listener listener = Rig.await(rig.ferry.listen(everywhere, server.ref(), allowed))) {
        assertThat(listener.endpoint().host()).isEqualTo("0.0.0.0");
      }
    }
  }

  /** The first and the third of a channel's three lanes reach {@code other}. */
  private void expectOnlySomeLanes(ChannelSettings settings, Endpoint other) throws IOException {
    End server = rig.end();
    // A listener never hears of a lane that went elsewhere, and so waits out its probe.
    Endpoint own =
        listen(server, settings.withOverrides(ConfigFactory.parseString("probe-timeout = 3s")));
    try (RoundRobinProxy proxy = new RoundRobinProxy(own, other)) {
      End client = rig.dial(proxy.endpoint(), settings);
      new Link(client, server).expectAlive();
      assertThat(client.first(Established.class).info().pairs())
          .hasSize(4)
          .filteredOn(pair -> pair.problem().isEmpty())
          .hasSizeBetween(1, 2);
    }
  }

  private ChannelSettings settings(Guard guard) throws IOException {
    return switch (guard) {
      case NONE -> open;
      case SECRET -> open.withSecret("among strangers");
      case TLS -> Authority.create(directory, "root").issue("end", LOOPBACK).applyTo(open);
    };
  }

  private static Socket send(Endpoint endpoint, String bytes) throws IOException {
    Socket socket = new Socket(endpoint.host(), endpoint.port());
    socket.setSoTimeout((int) Rig.PATIENCE.toMillis());
    socket.getOutputStream().write(bytes.getBytes(ISO_8859_1));
    return socket;
  }
}
