package io.tensorferry.tests.channel;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_16LE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Peer;
import io.tensorferry.protocol.internal.BootstrapCodec;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.BootstrapMessage.Abort;
import io.tensorferry.protocol.internal.BootstrapMessage.Challenge;
import io.tensorferry.protocol.internal.BootstrapMessage.Proof;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.junit.jupiter.api.Test;

/** Channels whose ends share a secret. */
class SecretTest extends AdmissionSuite {
  private static final String SECRET = "correct-hörse-battery-staple";
  private static final String OTHER = "tr0ub4dor-and-three";
  private static final byte[] PREAMBLE = "TFERRY\1\0".getBytes(US_ASCII);

  @Test
  void bothEndsAreAuthenticatedOnSharedMemoryAndOnLanes() {
    for (String provider : List.of("shm", "tcp")) {
      ChannelSettings settings = open.withProvider(provider).withSecret(SECRET);
      Link link = expectChannel(settings, settings);
      for (End end : List.of(link.client(), link.server())) {
        Peer peer = end.first(Established.class).info().peer();
        assertThat(peer.isAuthenticated()).isTrue();
        assertThat(peer.identity()).isEmpty();
      }
    }
    assertThat(rig.open().server().inspect().peer().isAuthenticated()).isFalse();
  }

  @Test
  void aWrongOrMissingSecretIsRefusedAndNeitherEndFallsBack() {
    assertThat(expectRefused(open.withSecret(OTHER), open.withSecret(SECRET)))
        .contains("secret is wrong");
    awaitLog("secret is wrong");
    assertThat(expectRefused(open, open.withSecret(SECRET))).contains("requires a shared secret");
    assertThat(expectRefused(open.withSecret(SECRET), open)).contains("the listener has none");
  }

  @Test
  void theSecretReachesNoWireLogEventOrString() throws IOException {
    ChannelSettings settings = open.withSecret(SECRET);
    End server = rig.end();
    try (RoundRobinProxy proxy = new RoundRobinProxy(listen(server, settings))) {
      String refusal = expectRefused(proxy.endpoint(), open.withSecret(OTHER));
      awaitLog("Refused");
      End client = rig.dial(proxy.endpoint(), settings);
      new Link(client, server).expectAlive();
      assertThat(proxy.seen()).contains("proof");
      List<Object> shown =
          List.of(
              proxy.seen(),
              rig.log.text(),
              refusal,
              settings,
              client.all(Event.class),
              server.all(Event.class),
              client.inspect());
      assertThat(shown.toString()).doesNotContain("battery", OTHER);
    }
  }

  @Test
  void theProofsAreThoseOfTheWrittenProtocol() throws Exception {
    Endpoint endpoint = listen(rig.end(), open.withSecret(SECRET));
    byte[] ours = new byte[32];
    try (Socket socket = new Socket(endpoint.host(), endpoint.port())) {
      byte[] theirs = challenge(socket, new Challenge(ours)).nonce();
      write(socket, new Proof(hmac("tensorferry dialler", ours, theirs)));
      assertThat(((Proof) read(socket.getInputStream())).mac())
          .isEqualTo(hmac("tensorferry listener", ours, theirs));
    }
  }

  @Test
  void aReplayedHandshakeIsRefusedAtEitherEnd() throws IOException {
    ChannelSettings settings = open.withSecret(SECRET).withMetadata(Map.of("tenant", "private"));
    Endpoint endpoint = listenForAll(settings);
    RoundRobinProxy.Recording recorded;
    try (RoundRobinProxy proxy = new RoundRobinProxy(endpoint)) {
      expectAdmitted(proxy.endpoint(), settings);
      recorded = proxy.recordings.get(0);
    }

    InputStream dialler = afterPreamble(recorded.fromDialler().toByteArray());
    try (Socket socket = new Socket(endpoint.host(), endpoint.port())) {
      challenge(socket, read(dialler));
      write(socket, (Proof) read(dialler));
      assertThat(((Abort) read(socket.getInputStream())).code()).isEqualTo("unauthenticated");
      ConnectingTest.expectHangUp(socket);
    }

    InputStream listener = afterPreamble(recorded.fromListener().toByteArray());
    try (ServerSocket impostor = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      End client = rig.dial(Endpoint.of("127.0.0.1", impostor.getLocalPort()), settings);
      try (Socket socket = impostor.accept()) {
        greet(socket);
        for (int step = 0; step < 2; step++) {
          read(socket.getInputStream());
          write(socket, read(listener));
        }
        assertThat(client.expectClosed(Kind.UNAUTHENTICATED).reason().message())
            .contains("did not prove");
        assertThat(new String(socket.getInputStream().readAllBytes(), ISO_8859_1))
            .doesNotContain("private");
      }
    }
  }

  @Test
  void aStrangerDoesNotLearnTheDiallersFiles() throws IOException {
    Path file = Files.writeString(directory.resolve("misplaced"), SECRET);
    try (ServerSocket stranger = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      End client =
          rig.dial(Endpoint.of("127.0.0.1", stranger.getLocalPort()), open.withSecretFile(file));
      try (Socket socket = stranger.accept()) {
        greet(socket);
        read(socket.getInputStream());
        Files.delete(file);
        write(socket, new Challenge(new byte[Challenge.BYTES]));
        assertThat(client.expectClosed(Kind.LOCAL_FAILURE).reason().message())
            .contains("misplaced");
        assertThat(read(socket.getInputStream()).toString())
            .contains("could not authenticate")
            .doesNotContain("misplaced");
      }
    }
  }

  @Test
  void aFileIsTheSameSecretHoweverItWasSaved() throws IOException {
    Path file = Files.writeString(directory.resolve("secret"), SECRET);
    Endpoint endpoint = listenForAll(open.withSecretFile(file));
    for (byte[] saved :
        List.of(
            (SECRET + "\n").getBytes(UTF_8),
            (SECRET + " \r\n\r\n").getBytes(UTF_8),
            ("\ufeff" + SECRET + "\r\n").getBytes(UTF_8),
            ("\ufeff" + SECRET + "\r\n").getBytes(UTF_16LE))) {
      Files.write(file, saved);
      expectAdmitted(endpoint, open.withSecret(SECRET));
    }
    Files.writeString(file, "wrapped\r\nbase64\r\n");
    expectAdmitted(endpoint, open.withSecret("wrapped\nbase64"));
    expectRefused(endpoint, open.withSecret("base64"));

    // Decoded with replacement characters, these two would be equal.
    Files.write(file, new byte[] {(byte) 0x80, 1, (byte) 0x81});
    Path other = Files.write(directory.resolve("other"), new byte[] {(byte) 0x82, 1, (byte) 0x83});
    expectAdmitted(endpoint, open.withSecretFile(file));
    expectRefused(endpoint, open.withSecretFile(other));
  }

  @Test
  void aRotationNeedsNoRestartAndSparesOpenChannels() throws IOException {
    Path first = Files.writeString(directory.resolve("first"), SECRET);
    Path second = directory.resolve("second");
    ChannelSettings files =
        open.withSecretFile(first)
            .withOverrides(ConfigFactory.parseMap(Map.of("second-secret-file", second.toString())));
    Link old = establish(files, files);
    Endpoint endpoint = listenForAll(files);
    expectRefused(endpoint, open.withSecret(OTHER));

    Files.writeString(second, OTHER);
    expectAdmitted(endpoint, open.withSecret(SECRET));
    expectAdmitted(endpoint, open.withSecret(OTHER));

    Files.move(second, first, java.nio.file.StandardCopyOption.REPLACE_EXISTING);
    expectRefused(endpoint, open.withSecret(SECRET));
    expectAdmitted(endpoint, files);
    old.expectAlive();
  }

  @Test
  void aListenerTakesEitherOfTwoSecretsAndADiallerUsesItsFirst() {
    expectChannel(open.withSecret(OTHER), open.withSecrets(SECRET, OTHER));
    expectRefused(open.withSecrets(SECRET, OTHER), open.withSecret(OTHER));
  }

  @Test
  void aListenerWhoseFileHasGoneLetsNobodyIn() throws IOException {
    Path file = Files.writeString(directory.resolve("vanishing"), SECRET);
    Endpoint endpoint = listen(rig.end(), open.withSecretFile(file));
    Files.delete(file);
    assertThat(
            rig.dial(endpoint, open.withSecret(SECRET))
                .expectClosed(Kind.PEER_LOST)
                .reason()
                .message())
        .contains("cannot read its secret")
        .doesNotContain("vanishing");
    awaitLog("does not exist");
    expectRefused(endpoint, open);
  }

  @Test
  void aBadFileOrAnEmptySecretNeverMeansNoSecret() throws IOException {
    expectUnusable(open.withSecretFile(directory.resolve("absent")), "absent", "does not exist");
    expectUnusable(open.withSecretFile(directory), "cannot be read");
    Path file = directory.resolve("secret");
    expectUnusable(open.withSecretFile(Files.writeString(file, "\r\n")), "is empty");
    expectUnusable(open.withSecretFile(Files.write(file, new byte[2 << 20])), "1 MiB");
    expectUnusable(rig.settings("second-secret-file = other"), "needs a first secret");
    assertThatThrownBy(() -> open.withSecret(" \n")).hasMessageContaining("empty");
    assertThatThrownBy(() -> open.withSecretFile(Path.of(""))).hasMessageContaining("empty");
  }

  private static Challenge challenge(Socket socket, BootstrapMessage ours) throws IOException {
    greet(socket);
    write(socket, ours);
    return (Challenge) read(socket.getInputStream());
  }

  private static void greet(Socket socket) throws IOException {
    socket.setSoTimeout((int) Rig.PATIENCE.toMillis());
    socket.getOutputStream().write(PREAMBLE);
    assertThat(socket.getInputStream().readNBytes(PREAMBLE.length)).isEqualTo(PREAMBLE);
  }

  private static InputStream afterPreamble(byte[] stream) {
    return new ByteArrayInputStream(stream, PREAMBLE.length, stream.length);
  }

  private static void write(Socket socket, BootstrapMessage message) throws IOException {
    byte[] body = BootstrapCodec.encode(message);
    ByteBuffer frame = ByteBuffer.allocate(16 + body.length).order(ByteOrder.LITTLE_ENDIAN);
    socket.getOutputStream().write(frame.putLong(1).putLong(body.length).put(body).array());
  }

  private static BootstrapMessage read(InputStream in) throws IOException {
    int length = ByteBuffer.wrap(in.readNBytes(16)).order(ByteOrder.LITTLE_ENDIAN).getInt(8);
    return BootstrapCodec.decode(in.readNBytes(length));
  }

  private static byte[] hmac(String role, byte[] dialler, byte[] listener) throws Exception {
    Mac mac = Mac.getInstance("HmacSHA256");
    mac.init(new SecretKeySpec(SECRET.getBytes(UTF_8), "HmacSHA256"));
    mac.update(role.getBytes(US_ASCII));
    mac.update(dialler);
    return mac.doFinal(listener);
  }
}
