package io.tensorferry.tests.channel;

import static io.tensorferry.tests.channel.Authority.LOOPBACK;
import static io.tensorferry.tests.channel.Authority.P256;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Peer;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tests.channel.Authority.Identity;
import io.tensorferry.tests.docs.Page;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocket;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Who gets a channel under TLS, and what its files may look like. */
class TlsTest extends AdmissionSuite {
  private static final String WORKER = "spiffe://example.org/worker";

  private Path files;
  private Authority authority;
  private Identity client;
  private Identity server;
  private ChannelSettings asClient;
  private ChannelSettings asServer;

  @BeforeAll
  void issue(@TempDir Path shared) throws IOException {
    files = shared;
    authority = Authority.create(files, "root");
    client = authority.issue("client", "URI:" + WORKER + ",DNS:worker.example.org");
    server = authority.issue("server", "DNS:store.example.org," + LOOPBACK);
    asClient = client.applyTo(open);
    asServer = server.applyTo(open);
  }

  @Test
  void eachEndLearnsTheOthersIdentityBeforeAccepting() {
    Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig);
    Endpoint endpoint =
        Rig.await(rig.ferry.listenForRequests(Rig.ANY_PORT, gatekeeper.ref(), asServer)).endpoint();
    End dialler = rig.dial(endpoint, asClient.withProvider("auto"));
    ConnectionRequest request = gatekeeper.take(ConnectionRequest.class);
    assertThat(request.peer().identity()).contains(WORKER);

    // Settings without TLS, and with ibverbs first, do not undo the listener's.
    End accepted = rig.end();
    request.accept(accepted.ref(), with(open, "providers = [ibverbs, tcp]"));
    new Link(dialler, accepted).expectAlive();
    assertThat(accepted.inspect().skippedProviders().get("ibverbs")).contains("cannot encrypt");
    assertThat(accepted.inspect().peer().identity()).contains(WORKER);
    Peer listener = dialler.inspect().peer();
    assertThat(listener.identity()).contains("store.example.org");
    assertThat(listener.certificate().orElseThrow().getSubjectX500Principal())
        .hasToString("CN=server");
    gatekeeper.stop();
  }

  @Test
  void settingsThatAcceptAPeerAreHeldToWhatItHasProved() {
    expectNotAccepted(open, open, asServer, "another secret or TLS");
    expectNotAccepted(open, open, open.withSecret("late"), "another secret or TLS");
    expectNotAccepted(
        open.withSecret("a"), open.withSecret("a"), open.withSecret("b"), "another secret");
    expectNotAccepted(asClient, asServer, named(asServer, "other"), "tls-peer-names");
  }

  private void expectNotAccepted(
      ChannelSettings dialler, ChannelSettings listener, ChannelSettings accepted, String cause) {
    Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig);
    End client =
        rig.dial(
            Rig.await(rig.ferry.listenForRequests(Rig.ANY_PORT, gatekeeper.ref(), listener))
                .endpoint(),
            dialler);
    End server = rig.end();
    gatekeeper.take(ConnectionRequest.class).accept(server.ref(), accepted);
    for (End end : List.of(client, server)) {
      assertThat(end.expectClosed(CloseReason.Kind.UNAUTHENTICATED).reason().message())
          .contains(cause);
    }
    gatekeeper.stop();
  }

  @Test
  void anIpv6AddressIsOneNameInEverySpelling() throws IOException {
    expectChannel(
        authority.issue("six", "IP:fd00::a").applyTo(named(open, "store.example.org")),
        named(asServer, "FD00:0::A"));
  }

  @Test
  void tensorsAreEncryptedOnEveryLane() throws IOException {
    String mark = "plain to see, 32 bytes at a time";
    assertThat(seenOnTheWire(open, open, mark)).contains(mark, "tenant");
    assertThat(seenOnTheWire(asClient, asServer, mark)).doesNotContain(mark, "tenant", "TFERRY");
  }

  @Test
  void aSecretAddsToTlsAndSharedMemoryStaysAllowed() {
    Link link =
        expectChannel(
            asClient.withSecret("both").withProvider("auto"),
            asServer.withSecret("both").withProvider("auto"));
    assertThat(link.client().inspect().provider()).isEqualTo("shm");
    assertThat(expectRefused(asClient, asServer.withSecret("both"))).contains("shared secret");
  }

  @Test
  void ibverbsIsTriedOnlyIfBothEndsAllowIt() {
    String order = "providers = [ibverbs, tcp]\n";
    String allowing = order + "tls-allow-ibverbs = on";
    assertThat(whyNotIbverbs(order, allowing)).contains("tls-allow-ibverbs");
    assertThat(whyNotIbverbs(allowing, order)).contains("the peer's settings");
    assertThat(whyNotIbverbs(allowing, allowing)).containsAnyOf("RDMA", "libibverbs", "absent0");
    assertThatThrownBy(() -> listen(rig.end(), asServer.withProvider("ibverbs")))
        .hasMessageContaining("tls-allow-ibverbs");
  }

  @Test
  void tlsAtOneEndOnlyIsRefused() {
    assertThat(expectRefused(open, asServer)).contains("requires TLS");
    assertThat(expectRefused(asClient, open)).contains("does not use TLS");
  }

  @Test
  void anUntrustedCertificateIsRefusedAtEitherEnd() throws IOException {
    ChannelSettings stranger =
        Authority.create(directory, "other")
            .issue("stranger", LOOPBACK)
            .trusting(authority.certificate)
            .applyTo(open);
    assertThat(expectRefused(asClient, stranger)).contains("is not trusted");
    rig.log.clear();
    assertThat(expectRefused(stranger, asServer)).contains("this end's certificate");
    awaitLog("is not trusted");
  }

  @Test
  void anExpiredCertificateIsRefusedAtEitherEndEvenIfItIsItselfTrusted() throws IOException {
    ChannelSettings expired = authority.issue("expired", LOOPBACK, P256, 0).applyTo(open);
    assertThat(expectRefused(asClient, expired)).contains("has expired");
    assertThat(expectRefused(expired, asServer)).contains("this end's certificate");
    awaitLog("has expired");

    Identity pinned = Authority.selfSigned(directory, "pinned", 0).trusting(authority.certificate);
    assertThat(
            expectRefused(
                client.trusting(pinned.certificate()).applyTo(open), pinned.applyTo(open)))
        .contains("has expired");
  }

  @Test
  void thePeersNameIsChecked() throws IOException {
    // The client's certificate is trusted, but is not for 127.0.0.1.
    assertThat(expectRefused(asClient, asClient)).contains("is refused", "127.0.0.1");
    expectChannel(named(asClient, "WORKER.example.org"), named(asClient, WORKER));
    assertThat(expectRefused(named(asClient, "other.example.org"), asServer))
        .contains("store.example.org", "tls-peer-names");
    assertThat(expectRefused(asClient, named(asServer, "spiffe://example.org/WORKER")))
        .contains(WORKER, "tls-peer-names");

    // A common name counts only where there is no other.
    expectRefused(asClient, named(asServer, "client"));
    Link link = expectChannel(authority.issue("bare", "").applyTo(open), named(asServer, "bare"));
    assertThat(link.server().inspect().peer().identity()).contains("bare");
  }

  @Test
  void aHostsNameStandsForItsAddressUnlessOtherNamesAreSet() throws IOException {
    expectChannel(asClient.forAddressesOf("store.example.org"), asServer);
    expectRefused(asClient.forAddressesOf("other.example.org"), asServer);
    expectRefused(named(asClient, "pinned").forAddressesOf("store.example.org"), asServer);
  }

  @Test
  void anSslContextServesAtEitherEndAndItsNamesAreChecked() throws Exception {
    ChannelSettings supplied = open.withTls(authority.contextOf(client));
    expectChannel(supplied, open.withTls(authority.contextOf(server)));
    assertThat(expectRefused(supplied, asClient)).contains("127.0.0.1");
    expectUnusable(open.withTls(SSLContext.getInstance("TLS")), "SSLContext");
  }

  @Test
  void anotherClientNeedsACertificateAndTls13AndCannotResume() throws Exception {
    Endpoint endpoint = listen(rig.end(), asServer);
    SSLContext context = authority.contextOf(client);
    long firstSessionMs = greet(context, endpoint, "TLSv1.3");
    Rig.awaitTrue(() -> "the clock stands", () -> System.currentTimeMillis() > firstSessionMs);
    // A resumed session keeps its time of creation.
    assertThat(greet(context, endpoint, "TLSv1.3")).isGreaterThan(firstSessionMs);

    assertThatThrownBy(() -> greet(context, endpoint, "TLSv1.2")).isInstanceOf(IOException.class);
    assertThatThrownBy(() -> greet(authority.anonymousContext(), endpoint, "TLSv1.3"))
        .isInstanceOf(IOException.class);
    assertThat(rig.log.text()).isEmpty();
  }

  @Test
  void filesAreRereadForEachHandshake() throws IOException {
    Identity live =
        new Identity(directory.resolve("crt"), directory.resolve("key"), directory.resolve("ca"));
    install(server, live);
    Link old = establish(asClient, live.applyTo(open));
    Endpoint endpoint = listenForAll(live.applyTo(open));
    expectAdmitted(endpoint, asClient);

    Identity renewed = Authority.create(directory, "next").issue("renewed", LOOPBACK);
    install(renewed, live);
    expectRefused(endpoint, client.trusting(renewed.trusted()).applyTo(open));
    expectAdmitted(endpoint, renewed.applyTo(open));
    old.expectAlive();
  }

  @Test
  void theLastPairServesUntilBothFilesAreReplaced() throws IOException {
    Identity live =
        new Identity(directory.resolve("c3"), directory.resolve("k3"), directory.resolve("a3"));
    install(server, live);
    Endpoint endpoint = listenForAll(live.applyTo(open));
    Identity renewed = authority.issue("halfway", "DNS:new.example.org," + LOOPBACK);

    Files.copy(renewed.certificate(), live.certificate(), REPLACE_EXISTING);
    expectAdmitted(endpoint, named(asClient, "store.example.org"));
    awaitLog("Keeping the last certificate and key");

    Files.copy(renewed.key(), live.key(), REPLACE_EXISTING);
    expectAdmitted(endpoint, named(asClient, "new.example.org"));
  }

  @Test
  void theManualsCommandsMakeFilesThatWork(@TempDir Path made) throws IOException {
    String script = String.join("", Page.named("docs/tasks/security.md").blocks("sh"));
    Process shell =
        new ProcessBuilder("sh", "-ec", script)
            .directory(made.toFile())
            .redirectErrorStream(true)
            .start();
    String output = new String(shell.getInputStream().readAllBytes(), US_ASCII);
    assertThat(Rig.await(shell.onExit()).exitValue()).as(output).isZero();
    ChannelSettings settings =
        open.withTls(made.resolve("tls.crt"), made.resolve("tls.key"), made.resolve("ca.crt"));
    expectChannel(settings, settings);
  }

  @Test
  void aListenerWhoseFileBreaksTakesTheBlameAndRecovers() throws IOException {
    Identity live =
        new Identity(directory.resolve("c2"), directory.resolve("k2"), directory.resolve("a2"));
    install(server, live);
    Endpoint endpoint = listenForAll(live.applyTo(open));
    for (Path file : List.of(live.certificate(), live.key(), live.trusted())) {
      Files.writeString(file, "half-written");
      CloseReason reason =
          rig.dial(endpoint, asClient).expectClosed(CloseReason.Kind.PEER_LOST).reason();
      assertThat(reason.message())
          .contains("the listener cannot use its own certificate or key")
          .doesNotContain(file.toString());
      install(server, live);
      expectAdmitted(endpoint, asClient);
    }
    awaitLog(live.certificate().toString());
  }

  @ParameterizedTest
  @CsvSource({
    "genrsa -out %s 2048, ",
    "genrsa -out %s 2048, -traditional",
    "ecparam -name prime256v1 -genkey -out %s, ",
    "ecparam -name secp384r1 -genkey -noout -out %s, ",
    "genpkey -algorithm ed25519 -out %s, "
  })
  void everyKindOfKeyThatOpensslWrites(String makeKey, String form) throws IOException {
    Identity identity = authority.issue("kind", LOOPBACK, makeKey, 30);
    if (form != null) {
      authority.openssl("pkey -in kind.key -out converted " + form);
      Files.move(files.resolve("converted"), identity.key(), REPLACE_EXISTING);
      assertThat(identity.key()).content().contains("BEGIN RSA PRIVATE KEY");
    }
    expectChannel(identity.applyTo(open), identity.applyTo(open));
  }

  @Test
  void aChainAndItsKeyInOneFileFromWindows() throws IOException {
    Authority middle = authority.intermediate("middle");
    Identity leaf = middle.issue("leaf", LOOPBACK).trusting(authority.certificate);
    assertThat(expectRefused(asClient, leaf.applyTo(open))).contains("whole chain");

    String text =
        "\ufeffBag Attributes\n"
            + Files.readString(leaf.key())
            + "subject=CN = leaf\n"
            + Files.readString(leaf.certificate())
            + Files.readString(middle.certificate).strip();
    Path all = Files.writeString(directory.resolve("all in one.pem"), text.replace("\n", "\r\n"));
    Path bundle =
        Files.writeString(
            directory.resolve("bundle"),
            Files.readString(Authority.create(directory, "unrelated").certificate)
                + Files.readString(authority.certificate));
    expectChannel(open.withTls(all, all, bundle), open.withTls(all, all, bundle));
  }

  @Test
  void certificatesLoadAsOtherToolsSaveThem() throws IOException {
    authority.openssl("x509 -in server.pem -outform der -out der");
    authority.openssl("x509 -in server.pem -addtrust serverAuth -trustout -out trusted");
    String indented = Files.readString(authority.certificate).indent(4);
    Path utf16 = Files.writeString(directory.resolve("utf16"), indented, StandardCharsets.UTF_16);
    expectChannel(
        open.withTls(files.resolve("der"), server.key(), utf16),
        open.withTls(files.resolve("trusted"), server.key(), utf16));
  }

  @Test
  void aBadFileIsNamedWithItsRemedy() throws IOException {
    authority.openssl("pkey -in server.key -aes256 -passout pass:locked -out pkcs8");
    authority.openssl("ec -in server.key -aes256 -passout pass:locked -out sec1");
    authority.openssl("pkcs12 -export -in server.pem -inkey server.key -passout pass: -out p12");
    expectBadKey(files.resolve("pkcs8"), "is encrypted");
    expectBadKey(files.resolve("sec1"), "is encrypted");
    expectBadKey(client.key(), "is not the key of the first certificate");
    expectBadKey(server.certificate(), "has no PEM private key");
    String key = Files.readString(server.key());
    expectBadKey(Files.writeString(directory.resolve("cut"), key.substring(0, 99)), "cut short");
    expectUnusable(
        open.withTls(files.resolve("p12"), server.key(), authority.certificate),
        "tls-cert",
        "has no PEM certificate");
    expectUnusable(server.trusting(server.key()).applyTo(open), "tls-ca", "no PEM certificate");
    expectUnusable(with(asServer, "tls-ca = \"\""), "needs all of");
    expectUnusable(named(open, "worker"), "needs all of");
    assertThat(rig.log.text()).doesNotContain(key.lines().toList().get(1));
  }

  @Test
  void anRsaKeyThatIsDamagedAfterItsModulusIsABadFile() throws IOException {
    Identity identity = authority.issue("damaged", LOOPBACK, "genrsa -out %s 2048", 30);
    List<String> lines = new ArrayList<>(Files.readAllLines(identity.key()));
    // The last whole line lies in the key's last number, which every signature needs.
    int last = lines.size() - 3;
    String line = lines.get(last);
    lines.set(last, (line.startsWith("A") ? "B" : "A") + line.substring(1));
    Files.write(identity.key(), lines);
    expectUnusable(identity.applyTo(open), "tls-key", "is damaged");
  }

  private void expectBadKey(Path key, String cause) {
    expectUnusable(
        open.withTls(server.certificate(), key, authority.certificate),
        "tls-key",
        key.getFileName().toString(),
        cause);
  }

  private String seenOnTheWire(ChannelSettings dialler, ChannelSettings listener, String mark)
      throws IOException {
    End receiver = rig.end();
    try (RoundRobinProxy proxy = new RoundRobinProxy(listen(receiver, listener))) {
      End sender =
          rig.dial(
              proxy.endpoint(),
              with(dialler, "chunk-size = 16KiB").withMetadata(Map.of("tenant", "3")));
      byte[] bytes = mark.repeat(1 << 15).getBytes(US_ASCII);
      TensorMessage message = rig.buffers(bytes.length);
      message.tensor("t0").bytes().put(bytes);
      sender.tell(Channel.send(message));
      assertThat(receiver.take(Received.class).message().tensor("t0").bytes())
          .isEqualTo(java.nio.ByteBuffer.wrap(bytes));
      assertThat(receiver.inspect().pairs()).hasSize(4).allMatch(pair -> pair.bytesReceived() > 0);
      return proxy.seen();
    }
  }

  private String whyNotIbverbs(String dialler, String listener) {
    ChannelInfo info =
        expectChannel(with(asClient, dialler), with(asServer, listener))
            .client()
            .first(Established.class)
            .info();
    return info.skippedProviders().get("ibverbs");
  }

  /** Exchanges preambles, and returns when the TLS session was created. */
  private static long greet(SSLContext context, Endpoint endpoint, String version)
      throws IOException {
    try (SSLSocket socket =
        (SSLSocket) context.getSocketFactory().createSocket(endpoint.host(), endpoint.port())) {
      socket.setSoTimeout((int) Rig.PATIENCE.toMillis());
      socket.setEnabledProtocols(new String[] {version});
      socket.getOutputStream().write("TFERRY\1\0".getBytes(US_ASCII));
      new java.io.DataInputStream(socket.getInputStream()).readLong();
      return socket.getSession().getCreationTime();
    }
  }

  private static void install(Identity from, Identity to) throws IOException {
    Files.copy(from.certificate(), to.certificate(), REPLACE_EXISTING);
    Files.copy(from.key(), to.key(), REPLACE_EXISTING);
    Files.copy(from.trusted(), to.trusted(), REPLACE_EXISTING);
  }

  private static ChannelSettings named(ChannelSettings settings, String peer) {
    return settings.withOverrides(ConfigFactory.parseMap(Map.of("tls-peer-names", List.of(peer))));
  }

  private static ChannelSettings with(ChannelSettings settings, String overrides) {
    return settings.withOverrides(ConfigFactory.parseString(overrides));
  }
}
