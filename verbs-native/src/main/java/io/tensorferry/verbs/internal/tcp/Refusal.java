package io.tensorferry.verbs.internal.tcp;

import java.io.EOFException;
import java.io.IOException;
import java.security.cert.CertPathBuilderException;
import java.security.cert.CertificateException;
import java.security.cert.CertificateExpiredException;
import java.security.cert.CertificateNotYetValidException;
import javax.net.ssl.SSLException;
import org.jspecify.annotations.Nullable;

/** The two ends could not secure their connection. The message names the cause and the remedy. */
final class Refusal extends IOException {
  Refusal(String message) {
    super(message);
  }

  /**
   * What a failure means that came before the peer's first byte inside TLS. A listener takes only a
   * bad certificate for a refusal, since anything else may be a health probe.
   */
  static IOException explain(IOException failure, boolean dialler) {
    if (failure instanceof SSLException && concernsCertificate(failure)) {
      return new Refusal("the peer's certificate " + faultOfCertificate(failure));
    }
    // The JDK gives a received alert only by name, in the message.
    if (dialler && Sockets.describe(failure).endsWith("Received fatal alert: internal_error")) {
      return new IOException("the listener cannot use its own certificate or key: see its log");
    }
    if (dialler && (failure instanceof SSLException || failure instanceof EOFException)) {
      // In TLS 1.3 the dialler finishes first, and hears of the listener's verdict only later.
      String how = failure instanceof EOFException ? "it hung up" : Sockets.describe(failure);
      String message =
          "the listener ended the TLS handshake (%s): if that persists, check that it is a Tensorferry listener, that this end's certificate is current and that the listener trusts its issuer"
              .formatted(how);
      // A listener that dies, or a proxy with nothing behind it, hangs up too.
      return failure instanceof EOFException ? new IOException(message) : new Refusal(message);
    }
    return failure;
  }

  private static String faultOfCertificate(IOException failure) {
    Throwable root = failure;
    while (root.getCause() != null) {
      root = root.getCause();
    }
    if (root instanceof CertificateExpiredException) {
      return "has expired (" + root.getMessage() + "): renew it";
    }
    if (root instanceof CertificateNotYetValidException) {
      return "is not valid yet (" + root.getMessage() + "): check both hosts' clocks";
    }
    if (root instanceof CertPathBuilderException) {
      return "is not trusted: add its issuer to this end's authorities, or have the peer send its whole chain";
    }
    return "is refused: " + root.getMessage();
  }

  private static boolean concernsCertificate(@Nullable Throwable failure) {
    return failure instanceof CertificateException
        || (failure != null && concernsCertificate(failure.getCause()));
  }
}
