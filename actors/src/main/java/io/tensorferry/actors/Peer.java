package io.tensorferry.actors;

import java.security.cert.X509Certificate;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * The other end of a channel. Immutable, and safe on any thread. The name and metadata are the
 * peer's own claims: only {@link #identity} and {@link #certificate} are proved.
 */
public final class Peer {
  private final Endpoint endpoint;
  private final String name;
  private final Map<String, String> metadata;
  private final @Nullable X509Certificate certificate;
  private final boolean knowsSecret;

  /** A peer that has proved nothing. */
  Peer(Endpoint endpoint, String name, Map<String, String> metadata) {
    this(endpoint, name, metadata, null, false);
  }

  Peer(
      Endpoint endpoint,
      String name,
      Map<String, String> metadata,
      @Nullable X509Certificate certificate,
      boolean knowsSecret) {
    this.endpoint = endpoint;
    this.name = name;
    this.metadata = metadata;
    this.certificate = certificate;
    this.knowsSecret = knowsSecret;
  }

  /** What was dialled, or where the connection came from. */
  public Endpoint endpoint() {
    return endpoint;
  }

  /** The name of the peer's actor system. Empty until the peer has spoken. */
  public String name() {
    return name;
  }

  /** What the peer set with {@link ChannelSettings#withMetadata}. */
  public Map<String, String> metadata() {
    return metadata;
  }

  /** Whether the peer has proved the shared secret or a trusted certificate. */
  public boolean isAuthenticated() {
    return knowsSecret || certificate != null;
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
    return Optional.ofNullable(certificate);
  }

  @Override
  public String toString() {
    return name.isEmpty() ? endpoint.toString() : name + "@" + endpoint;
  }
}
