package io.tensorferry.cluster.internal.members;

import akka.actor.Address;
import akka.actor.AddressFromURIString;
import io.tensorferry.actors.internal.akka.Timeouts;
import io.tensorferry.protocol.internal.Text;
import java.time.Duration;
import java.util.Map;

/** Reads a peer's metadata. A missing or bad field is an {@link IllegalArgumentException}. */
public record Fields(Map<String, String> values) {
  public static String millis(Duration duration) {
    return Long.toString(Math.max(1, duration.toMillis()));
  }

  public static Address parseAddress(String text) {
    var address = AddressFromURIString.unapply(text);
    if (address.isEmpty() || !address.get().hasGlobalScope()) {
      throw new IllegalArgumentException(Text.quote(text) + " is not a member's address");
    }
    return address.get();
  }

  public boolean has(String key) {
    return values.containsKey(key);
  }

  public String text(String key) {
    String value = values.get(key);
    if (value == null) {
      throw new IllegalArgumentException("the field " + key + " is missing");
    }
    return value;
  }

  public long number(String key) {
    return Long.parseLong(text(key));
  }

  public Duration duration(String key) {
    return Timeouts.check(Duration.ofMillis(number(key)));
  }

  public Address address(String key) {
    return parseAddress(text(key));
  }
}
