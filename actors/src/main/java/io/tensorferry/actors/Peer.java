package io.tensorferry.actors;

import io.tensorferry.actors.internal.bootstrap.PeerDetails;
import io.tensorferry.actors.internal.security.CertificateNames;
import java.security.cert.X509Certificate;
import java.util.Map;
import java.util.Optional;

/**
 * The other end of a channel. Immutable, and safe on any thread. The name and metadata are the
 * peer's own claims: only {@link #identity} and {@link #certificate} are proved.
 */
public final class Peer {
  final PeerDetails details;

  Peer(PeerDetails details) {
    this.details = details;
  }

  /** What was dialled, or where the connection came from. */
  public Endpoint endpoint() {
    return details.endpoint();
  }

  /** The name of the peer's actor system. Empty until the peer has spoken. */
  public String name() {
    return details.name();
  }

  /** What the peer set with {@link ChannelSettings#withMetadata}. */
  public Map<String, String> metadata() {
    return details.metadata();
  }

  /** Whether the peer has proved the shared secret or a trusted certificate. */
  public boolean isAuthenticated() {
    return details.knowsSecret() || details.certificate() != null;
  }

  /**
   * With TLS, the first DNS name, IP address or URI among the certificate's alternative names, or
   * else its common name. A shared secret proves no identity, since all who hold it are alike.
   */
  public Optional<String> identity() {
    return certificate().flatMap(own -> CertificateNames.of(own).stream().findFirst());
  }

  /** With TLS, the peer's own certificate, which this end trusts. */
  public Optional<X509Certificate> certificate() {
    return Optional.ofNullable(details.certificate());
  }

  @Override
  public String toString() {
    return details.toString();
  }
}
