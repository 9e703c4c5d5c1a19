package io.tensorferry.actors.internal.bootstrap;

import io.tensorferry.actors.Endpoint;
import java.security.cert.X509Certificate;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The other end: where it is, what it claims, and what it has proved. */
public record PeerDetails(
    Endpoint endpoint,
    String name,
    Map<String, String> metadata,
    @Nullable X509Certificate certificate,
    boolean knowsSecret) {
  /** A line for people about the channel with this peer. */
  public String describe(String cause) {
    return "channel with " + this + ": " + cause;
  }

  @Override
  public String toString() {
    return name.isEmpty() ? endpoint.toString() : name + "@" + endpoint;
  }
}
