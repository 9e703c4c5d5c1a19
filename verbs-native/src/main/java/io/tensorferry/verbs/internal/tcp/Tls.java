package io.tensorferry.verbs.internal.tcp;

import java.io.IOException;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.concurrent.Executor;
import javax.net.ssl.SSLEngine;

/** How one end secures its connections. Its methods run on {@link #executor}, and may block. */
public interface Tls {
  /** Runs the handshakes, which are too slow for a loop. Any thread. */
  Executor executor();

  /** An engine for one connection, which demands the peer's certificate. */
  SSLEngine newEngine() throws IOException;

  /** Has the last word on a certificate that the engine trusts. */
  void check(X509Certificate peer) throws CertificateException;
}
