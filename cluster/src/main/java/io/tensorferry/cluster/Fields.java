package io.tensorferry.cluster;

import akka.actor.Address;
import akka.actor.AddressFromURIString;
import io.tensorferry.actors.internal.Timeouts;
import io.tensorferry.protocol.internal.Text;
import java.time.Duration;
import java.util.Map;

/** Reads a peer's metadata. A missing or bad field is an {@link IllegalArgumentException}. */
record Fields(Map<String, String> values) {
  static String millis(Duration duration) {
    return Long.toString(Math.max(1, duration.toMillis()));
  }

  static Address parseAddress(String text) {
    var address = AddressFromURIString.unapply(text);
    if (address.isEmpty() || !address.get().hasGlobalScope()) {
      throw new IllegalArgumentException(Text.quote(text) + " is not a member's address");
    }
    return address.get();
  }

  boolean has(String key) {
    return values.containsKey(key);
  }

  String text(String key) {
    String value = values.get(key);
    if (value == null) {
      throw new IllegalArgumentException("the field " + key + " is missing");
    }
    return value;
  }

  long number(String key) {
    return Long.parseLong(text(key));
  }

  Duration duration(String key) {
    return Timeouts.check(Duration.ofMillis(number(key)));
  }

  Address address(String key) {
    return parseAddress(text(key));
  }
}
