package io.tensorferry.versions;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.tensors.TensorMessage;
import java.net.UnknownHostException;
import org.jspecify.annotations.Nullable;

/** What a subscriber said of itself in a {@code next}. {@code relay} is where it listens. */
record Follower(
    String model,
    Rules selection,
    String name,
    String have,
    String host,
    String member,
    Endpoint origin,
    boolean onLoopback,
    @Nullable Endpoint relay) {
  static final int MAX_PORT = 65_535;

  static Follower of(TensorMessage next, Endpoint origin) {
    String have = Wire.text(next, "have");
    if (!have.isEmpty()) {
      Wire.numberOf(have);
    }
    long port = Wire.text(next, "port").isEmpty() ? 0 : Wire.number(next, "port", MAX_PORT);
    try {
      return new Follower(
          Wire.name(next, "model"),
          Rules.selection(Wire.text(next, "select")),
          Wire.name(next, "subscriber"),
          have,
          Wire.name(next, "host"),
          Wire.name(next, "member"),
          origin,
          Host.isLoopback(origin),
          // Never a host of the peer's choice, or it could have subscribers dial anywhere.
          port == 0 ? null : Endpoint.of(origin.host(), (int) port));
    } catch (UnknownHostException e) {
      throw new IllegalStateException("a channel came from " + origin + ", which is no address", e);
    }
  }
}
