package io.tensorferry.actors.internal.security;

import io.tensorferry.actors.internal.loop.Logs;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.net.Socket;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.Principal;
import java.security.PrivateKey;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509ExtendedKeyManager;
import org.jspecify.annotations.Nullable;

/** The TLS context that three PEM files describe right now. Off the loop, and thread-safe. */
final class TlsFiles {
  private static final String WRONG_KEY =
      "is not the key of the first certificate, or is damaged or of a kind that the JDK lacks: put this end's own certificate first, and use RSA, P-256, P-384 or Ed25519";

  private final CredentialFile chain;
  private final CredentialFile key;
  private final CredentialFile authorities;
  private byte[][] lastContents = {};
  private @Nullable SSLContext last;
  private @Nullable OnlyKey lastKey;

  TlsFiles(CredentialFile chain, CredentialFile key, CredentialFile authorities) {
    this.chain = chain;
    this.key = key;
    this.authorities = authorities;
  }

  /** Compares contents, since a time stamp misses a quick change or a swapped link. */
  synchronized SSLContext read() throws IOException {
    byte[][] contents = {chain.read(), key.read(), authorities.read()};
    if (last == null || !Arrays.deepEquals(contents, lastContents)) {
      last = build(ownKey(contents[0], contents[1]), certificates(authorities, contents[2]));
      lastContents = contents;
    }
    return last;
  }

  void checkDates() throws IOException {
    X509Certificate own = certificates(chain, chain.read()).get(0);
    try {
      own.checkValidity();
    } catch (CertificateException e) {
      throw chain.problem(
          "is valid only from %s to %s: renew it, or check this host's clock"
              .formatted(own.getNotBefore().toInstant(), own.getNotAfter().toInstant()));
    }
  }

  /** Two files cannot be replaced in one step, so the last good pair serves in between. */
  private OnlyKey ownKey(byte[] chainBytes, byte[] keyBytes) throws IOException {
    List<X509Certificate> own = certificates(chain, chainBytes);
    PrivateKey found = new Pem(key, keyBytes).keyOf(own.get(0));
    if (found != null) {
      lastKey = new OnlyKey(own, found);
    } else if (lastKey == null) {
      throw key.problem(WRONG_KEY);
    } else {
      Logs.EXTENSION.warn("Keeping the last certificate and key, since {} {}", key, WRONG_KEY);
    }
    return lastKey;
  }

  /** At least one. Block by block, since the factory stops at a key, an indent or UTF-16. */
  private static List<X509Certificate> certificates(CredentialFile file, byte[] bytes)
      throws IOException {
    List<byte[]> blocks = new Pem(file, bytes).contents("CERTIFICATE");
    List<X509Certificate> certificates = new ArrayList<>();
    try {
      CertificateFactory factory = CertificateFactory.getInstance("X.509");
      for (byte[] der : blocks.isEmpty() ? List.of(bytes) : blocks) {
        certificates.add(
            (X509Certificate) factory.generateCertificate(new ByteArrayInputStream(der)));
      }
      return certificates;
    } catch (CertificateException e) {
      throw file.problem(
          blocks.isEmpty()
              ? "has no PEM certificate: check the path, or convert it with `openssl pkcs7` or `openssl pkcs12`"
              : "has a damaged certificate: copy it again");
    }
  }

  private static SSLContext build(KeyManager own, List<X509Certificate> trusted)
      throws IOException {
    try {
      KeyStore anchors = KeyStore.getInstance(KeyStore.getDefaultType());
      anchors.load(null, null);
      for (X509Certificate certificate : trusted) {
        anchors.setCertificateEntry("authority-" + anchors.size(), certificate);
      }
      TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
      trust.init(anchors);
      SSLContext context = SSLContext.getInstance(Credentials.PROTOCOL);
      context.init(new KeyManager[] {own}, trust.getTrustManagers(), null);
      return context;
    } catch (GeneralSecurityException e) {
      throw new IOException("this JVM cannot set up TLS 1.3: " + e.getMessage(), e);
    }
  }

  /**
   * Shows its certificate even if the peer does not list the issuer, so that the peer can say what
   * is wrong with it. The JDK's own manager would show none.
   */
  private static final class OnlyKey extends X509ExtendedKeyManager {
    private static final String ALIAS = "own";

    private final List<X509Certificate> chain;
    private final PrivateKey key;

    OnlyKey(List<X509Certificate> chain, PrivateKey key) {
      this.chain = chain;
      this.key = key;
    }

    @Override
    public X509Certificate[] getCertificateChain(String alias) {
      return chain.toArray(X509Certificate[]::new);
    }

    @Override
    public PrivateKey getPrivateKey(String alias) {
      return key;
    }

    @Override
    public String chooseEngineClientAlias(String[] types, Principal[] issuers, SSLEngine engine) {
      return ALIAS;
    }

    @Override
    public String chooseEngineServerAlias(String type, Principal[] issuers, SSLEngine engine) {
      return ALIAS;
    }

    @Override
    public String chooseClientAlias(String[] types, Principal[] issuers, Socket socket) {
      return ALIAS;
    }

    @Override
    public String chooseServerAlias(String type, Principal[] issuers, Socket socket) {
      return ALIAS;
    }

    @Override
    public String[] getClientAliases(String type, Principal[] issuers) {
      return new String[] {ALIAS};
    }

    @Override
    public String[] getServerAliases(String type, Principal[] issuers) {
      return new String[] {ALIAS};
    }
  }
}
