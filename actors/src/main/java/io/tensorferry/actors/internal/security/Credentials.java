package io.tensorferry.actors.internal.security;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.internal.config.SettingsReader;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.verbs.internal.ProviderKind;
import io.tensorferry.verbs.internal.tcp.Tls;
import java.io.IOException;
import java.net.InetAddress;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.Executor;
import java.util.stream.Stream;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLParameters;
import org.jspecify.annotations.Nullable;

/** How one end proves who it is, and what it demands of its peers. Thread-safe. */
public final class Credentials {
  static final String PROTOCOL = "TLSv1.3";
  public static final String SECRET_FILE = "secret-file";
  static final String SECOND_SECRET_FILE = "second-secret-file";
  public static final String TLS_CERT = "tls-cert";
  public static final String TLS_KEY = "tls-key";
  public static final String TLS_CA = "tls-ca";

  private static final List<String> FILES =
      List.of(SECRET_FILE, SECOND_SECRET_FILE, TLS_CERT, TLS_KEY, TLS_CA);
  private static final int SECRET_INDEX = FILES.indexOf(SECRET_FILE);
  private static final int CA_INDEX = FILES.indexOf(TLS_CA);

  /** What code has handed over. It stays out of the configuration, which Akka can log. */
  public record Supplied(List<Secret> secrets, @Nullable SSLContext context) {
    public static final Supplied NOTHING = new Supplied(List.of(), null);
  }

  public final Supplied supplied;

  private final List<String> fileNames;
  private final @Nullable CredentialFile secretFile;
  private final @Nullable CredentialFile secondSecretFile;
  private final @Nullable TlsFiles tlsFiles;
  private final boolean tlsFilesIncomplete;
  private final List<String> peerNames;
  private final boolean allowsIbverbs;
  private final boolean insecure;

  /** Takes over {@code earlier}'s files if they are the same, with what has been read of them. */
  public Credentials(SettingsReader read, Supplied supplied, @Nullable Credentials earlier) {
    this.supplied = supplied;
    peerNames = read.texts("tls-peer-names");
    allowsIbverbs = read.flag("tls-allow-ibverbs");
    insecure = read.flag("insecure");
    fileNames = FILES.stream().map(read::text).toList();
    CredentialFile chain = file(read, TLS_CERT);
    CredentialFile key = file(read, TLS_KEY);
    CredentialFile authorities = file(read, TLS_CA);
    if (earlier != null && earlier.fileNames.equals(fileNames)) {
      secretFile = earlier.secretFile;
      secondSecretFile = earlier.secondSecretFile;
      tlsFiles = earlier.tlsFiles;
    } else {
      secretFile = file(read, SECRET_FILE);
      secondSecretFile = file(read, SECOND_SECRET_FILE);
      tlsFiles =
          chain == null || key == null || authorities == null
              ? null
              : new TlsFiles(chain, key, authorities);
    }
    tlsFilesIncomplete = tlsFiles == null && (chain != null || key != null || authorities != null);
  }

  public boolean usesTls() {
    return tlsFiles != null || supplied.context != null;
  }

  /** Whether only a dialler's user can keep it out. */
  public boolean admitsByUser() {
    return !usesSecret() && !usesTls() && !insecure;
  }

  /** Equal for credentials that wait for the same files, or the same context's callbacks. */
  public Object sources() {
    return List.of(fileNames, Optional.ofNullable(supplied.context));
  }

  public boolean allowsUnderTls(String provider) {
    return allowsIbverbs || !provider.equals(ProviderKind.IBVERBS.label());
  }

  /** Whether a dialler demands the name that it dials. */
  public boolean demandsDialledHost() {
    return usesTls() && peerNames.isEmpty();
  }

  /** Whether the certificate has one of the names that are asked for, if any are. */
  boolean acceptsNameOf(X509Certificate peer) {
    return peerNames.isEmpty() || CertificateNames.hasAny(peer, peerNames);
  }

  /** What these demand of a peer that the {@code listener}'s have not had it prove. */
  public Optional<String> unmetBy(Optional<X509Certificate> peer, Credentials listener) {
    boolean sameSecret =
        fileNames.get(SECRET_INDEX).equals(listener.fileNames.get(SECRET_INDEX))
            && Secret.same(supplied.secrets, listener.supplied.secrets);
    boolean sameTrust =
        fileNames.get(CA_INDEX).equals(listener.fileNames.get(CA_INDEX))
            && Objects.equals(supplied.context, listener.supplied.context);
    if ((usesSecret() && !sameSecret)
        || (usesTls() && !sameTrust)
        || (!peerNames.isEmpty() && peer.isEmpty())) {
      return Optional.of(
          "it was accepted with settings that demand another secret or TLS than the listener's, which it has not proved: give those to the listener");
    }
    return peer.filter(certificate -> !acceptsNameOf(certificate))
        .map(certificate -> "the dialler's certificate " + lacksName(certificate));
  }

  static String lacksName(X509Certificate peer) {
    return "is for "
        + Text.quote(String.join(", ", CertificateNames.of(peer)))
        + ", which is not in tensorferry.channel.tls-peer-names";
  }

  /**
   * Fails on half a set-up, which must never pass for none, and on a bad file. Not as the settings
   * are built, since that may take several steps. Off the loop.
   */
  public void check() throws IOException {
    if (tlsFilesIncomplete || (!peerNames.isEmpty() && !usesTls())) {
      throw new IOException(
          "TLS needs all of tensorferry.channel.tls-cert, tensorferry.channel.tls-key and tensorferry.channel.tls-ca");
    }
    if (secondSecretFile != null && !usesSecret()) {
      throw secondSecretFile.problem("needs a first secret: set tensorferry.channel.secret-file");
    }
    if (usesSecret()) {
      readSecrets();
    }
    if (usesTls()) {
      newEngine(null);
    }
  }

  /** Fails on an own certificate that every peer would refuse by its dates. Off the loop. */
  public void checkDates() throws IOException {
    if (tlsFiles != null) {
      tlsFiles.checkDates();
    }
  }

  /** Like {@link #check}, for a listener on that address. */
  public void checkListener(InetAddress address, List<String> providers) throws IOException {
    check();
    if (!address.isLoopbackAddress() && admitsByUser()) {
      throw new IOException(
          "anyone who can reach it would be let in: give it a shared secret (tensorferry.channel.secret-file) or TLS (tensorferry.channel.tls-cert), or else set tensorferry.channel.insecure");
    }
    if (usesTls() && providers.stream().noneMatch(this::allowsUnderTls)) {
      throw new IOException(
          "ibverbs cannot encrypt: allow another provider, or set tensorferry.channel.tls-allow-ibverbs");
    }
  }

  public @Nullable Tls tlsForDialling(String host, Executor offLoop) {
    return usesTls() ? new End(host, offLoop) : null;
  }

  public @Nullable Tls tlsForListening(Executor offLoop) {
    return usesTls() ? new End(null, offLoop) : null;
  }

  public boolean usesSecret() {
    return secretFile != null || !supplied.secrets.isEmpty();
  }

  public List<Secret> readSecrets() throws IOException {
    List<Secret> secrets = secretFile == null ? supplied.secrets : List.of(Secret.read(secretFile));
    if (secondSecretFile == null) {
      return secrets;
    }
    Optional<Secret> second = secondSecretFile.readIfThere().flatMap(Secret::parse);
    return Stream.concat(secrets.stream(), second.stream()).toList();
  }

  /** A listener's engine, unless a host is given to dial. */
  private SSLEngine newEngine(@Nullable String host) throws IOException {
    SSLContext context = tlsFiles == null ? requireNonNull(supplied.context) : tlsFiles.read();
    try {
      // With no port the JDK resumes no session, so each handshake checks the certificate.
      SSLEngine engine = context.createSSLEngine(host, -1);
      engine.setUseClientMode(host != null);
      SSLParameters parameters = engine.getSSLParameters();
      parameters.setProtocols(new String[] {PROTOCOL});
      if (host == null) {
        parameters.setNeedClientAuth(true);
      } else if (peerNames.isEmpty()) {
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
      }
      engine.setSSLParameters(parameters);
      return engine;
    } catch (RuntimeException e) {
      throw new IOException("the SSLContext cannot do TLS 1.3: " + e.getMessage(), e);
    }
  }

  private static @Nullable CredentialFile file(SettingsReader read, String setting) {
    String name = read.text(setting);
    return name.isEmpty() ? null : new CredentialFile(setting, name);
  }

  private final class End implements Tls {
    private final @Nullable String dialledHost;
    private final Executor executor;

    End(@Nullable String dialledHost, Executor executor) {
      this.dialledHost = dialledHost;
      this.executor = executor;
    }

    @Override
    public Executor executor() {
      return executor;
    }

    @Override
    public SSLEngine newEngine() throws IOException {
      return Credentials.this.newEngine(dialledHost);
    }

    @Override
    public void check(X509Certificate peer) throws CertificateException {
      // The JDK ignores the dates of a certificate that is itself among the trusted ones.
      peer.checkValidity();
      if (dialledHost != null && !acceptsNameOf(peer)) {
        throw new CertificateException("it " + lacksName(peer));
      }
    }
  }
}
