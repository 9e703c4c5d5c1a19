package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.abort;

import io.tensorferry.actors.ChannelSettings;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.KeyManager;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** A certificate authority in a directory. It runs openssl, so its files are those of users. */
public final class Authority {
  public static final String LOOPBACK = "IP:127.0.0.1";

  static final String P256 = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out %s";

  private static final String IS_AUTHORITY = "basicConstraints=critical,CA:true";

  public final Path certificate;
  private final Path directory;
  private final String name;

  /** One end's three files. */
  public record Identity(Path certificate, Path key, Path trusted) {
    ChannelSettings applyTo(ChannelSettings settings) {
      return settings.withTls(certificate, key, trusted);
    }

    Identity trusting(Path others) {
      return new Identity(certificate, key, others);
    }
  }

  private Authority(Path directory, String name) {
    this.directory = directory;
    this.name = name;
    certificate = directory.resolve(name + ".pem");
  }

  /** Skips the test if there is no openssl. */
  public static Authority create(Path directory, String name) throws IOException {
    Authority root = new Authority(directory, name);
    root.sign(name, P256, IS_AUTHORITY, 30);
    return root;
  }

  /** A certificate that is its own authority. With 0 days it has expired. */
  static Identity selfSigned(Path directory, String name, int days) throws IOException {
    return new Authority(directory, name).sign(name, P256, "subjectAltName=" + LOOPBACK, days);
  }

  Authority intermediate(String child) throws IOException {
    sign(child, P256, IS_AUTHORITY, 30);
    return new Authority(directory, child);
  }

  /** {@code names} is in openssl's form, such as {@code DNS:a,IP:127.0.0.1}. */
  public Identity issue(String subject, String names) throws IOException {
    return issue(subject, names, P256, 30);
  }

  public Identity issue(String subject, String names, String makeKey, int days) throws IOException {
    String extension = names.isEmpty() ? "basicConstraints=CA:false" : "subjectAltName=" + names;
    return sign(subject, makeKey, extension, days);
  }

  /** What a service with a PKCS#12 key store would build. */
  SSLContext contextOf(Identity identity) throws IOException, GeneralSecurityException {
    openssl(
        "pkcs12 -export -passout pass:store -out store.p12 -in %s -inkey %s"
            .formatted(identity.certificate.getFileName(), identity.key.getFileName()));
    char[] password = "store".toCharArray();
    KeyManagerFactory keys = KeyManagerFactory.getInstance("PKIX");
    keys.init(KeyStore.getInstance(directory.resolve("store.p12").toFile(), password), password);
    return context(keys.getKeyManagers());
  }

  /** Trusts this authority, and has no certificate of its own. */
  SSLContext anonymousContext() throws IOException, GeneralSecurityException {
    return context(null);
  }

  private SSLContext context(KeyManager[] keys) throws IOException, GeneralSecurityException {
    KeyStore anchors = KeyStore.getInstance("PKCS12");
    anchors.load(null, null);
    try (InputStream in = Files.newInputStream(certificate)) {
      anchors.setCertificateEntry(
          "root", CertificateFactory.getInstance("X.509").generateCertificate(in));
    }
    TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
    trust.init(anchors);
    SSLContext context = SSLContext.getInstance("TLS");
    context.init(keys, trust.getTrustManagers(), null);
    return context;
  }

  /** Runs in the directory, so no argument has a space. */
  void openssl(String arguments) throws IOException {
    Process process;
    try {
      process =
          new ProcessBuilder(("openssl " + arguments).split(" "))
              .directory(directory.toFile())
              .redirectErrorStream(true)
              .start();
    } catch (IOException e) {
      abort("needs openssl: " + e.getMessage());
      return;
    }
    process.getOutputStream().close();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    assertThat(process.onExit().join().exitValue()).as("%s: %s", arguments, output).isZero();
  }

  private Identity sign(String subject, String makeKey, String extension, int days)
      throws IOException {
    Files.writeString(directory.resolve("extension"), extension);
    openssl(makeKey.formatted(subject + ".key"));
    openssl("req -new -key %1$s.key -subj /CN=%1$s -out request".formatted(subject));
    String signer =
        subject.equals(name) ? "-signkey %s.key" : "-CA %1$s.pem -CAkey %1$s.key -CAcreateserial";
    openssl(
        "x509 -req -in request -extfile extension -days %d -out %s.pem %s"
            .formatted(days, subject, signer.formatted(name)));
    return new Identity(
        directory.resolve(subject + ".pem"), directory.resolve(subject + ".key"), certificate);
  }
}
