package io.tensorferry.actors;

import java.io.IOException;
import java.net.Socket;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.Principal;
import java.security.PrivateKey;
import java.security.cert.X509Certificate;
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
  private final CredentialFile chain;
  private final CredentialFile key;
  private final CredentialFile authorities;
  private byte[][] lastContents = {};
  private @Nullable SSLContext last;

  TlsFiles(CredentialFile chain, CredentialFile key, CredentialFile authorities) {
    this.chain = chain;
    this.key = key;
    this.authorities = authorities;
  }

  /** Compares contents, since a time stamp misses a quick change or a swapped link. */
  synchronized SSLContext read() throws IOException {
    byte[][] contents = {chain.read(), key.read(), authorities.read()};
    if (last == null || !Arrays.deepEquals(contents, lastContents)) {
      List<X509Certificate> own = new Pem(chain, contents[0]).certificates();
      last =
          build(
              new OnlyKey(own, new Pem(key, contents[1]).keyOf(own.get(0))),
              new Pem(authorities, contents[2]).certificates());
      lastContents = contents;
    }
    return last;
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
