package io.tensorferry.actors;

import io.tensorferry.protocol.internal.Text;
import org.jspecify.annotations.Nullable;

/** A host and a TCP port. Immutable, and safe on any thread. The name is looked up only on use. */
public final class Endpoint {
  private static final int MAX_PORT = 65_535;

  private final String host;
  private final int port;

  private Endpoint(String host, int port) {
    this.host = host;
    this.port = port;
  }

  /** An endpoint on that host name or address. A listener given port 0 picks a free one. */
  public static Endpoint of(String host, int port) {
    if (host.isEmpty()
        || !host.chars().allMatch(c -> Character.isLetterOrDigit(c) || ".-_:%".indexOf(c) >= 0)) {
      throw new IllegalArgumentException(Text.quote(host) + " is not a host name or address");
    }
    if (port < 0 || port > MAX_PORT) {
      throw new IllegalArgumentException("port " + port + " is outside 0 to " + MAX_PORT);
    }
    return new Endpoint(host, port);
  }

  /**
   * Reads {@code HOST:PORT} or {@code [IPV6]:PORT}. With no host, as in {@code :7421} or {@code
   * 7421}, it is the loopback address.
   */
  public static Endpoint parse(String text) {
    String trimmed = text.strip();
    int colon = trimmed.lastIndexOf(':');
    String host = colon <= 0 ? "127.0.0.1" : trimmed.substring(0, colon);
    String port = trimmed.substring(colon + 1);
    boolean bracketed = host.startsWith("[") && host.endsWith("]");
    if (!port.matches("[0-9]{1,9}") || (!bracketed && host.contains(":"))) {
      throw new IllegalArgumentException(
          Text.quote(text) + " is not HOST:PORT, such as 127.0.0.1:7421 or [::1]:7421");
    }
    return of(bracketed ? host.substring(1, host.length() - 1) : host, Integer.parseInt(port));
  }

  public String host() {
    return host;
  }

  public int port() {
    return port;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Endpoint endpoint
        && host.equals(endpoint.host)
        && port == endpoint.port;
  }

  @Override
  public int hashCode() {
    return 31 * host.hashCode() + port;
  }

  /** The form that {@link #parse} reads. */
  @Override
  public String toString() {
    return (host.contains(":") ? "[" + host + "]" : host) + ":" + port;
  }
}
