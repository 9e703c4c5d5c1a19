package io.tensorferry.actors;

import java.util.Map;

/**
 * The other end of a channel. Immutable, and safe on any thread. The name and metadata are the
 * peer's own claims: nothing proves them.
 */
public final class Peer {
  private final Endpoint endpoint;
  private final String name;
  private final Map<String, String> metadata;

  Peer(Endpoint endpoint, String name, Map<String, String> metadata) {
    this.endpoint = endpoint;
    this.name = name;
    this.metadata = metadata;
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

  @Override
  public String toString() {
    return name.isEmpty() ? endpoint.toString() : name + "@" + endpoint;
  }
}
