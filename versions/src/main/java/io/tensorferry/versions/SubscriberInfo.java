package io.tensorferry.versions;

import io.tensorferry.actors.Endpoint;
import java.util.OptionalLong;

/** A subscriber as its publisher saw it at one moment. Immutable, and safe on any thread. */
public final class SubscriberInfo {
  private final String name;
  private final Endpoint endpoint;
  private final OptionalLong number;

  SubscriberInfo(String name, Endpoint endpoint, OptionalLong number) {
    this.name = name;
    this.endpoint = endpoint;
    this.number = number;
  }

  /** What it calls itself, which need not be unique. */
  public String name() {
    return name;
  }

  /** Where its channel came from. */
  public Endpoint endpoint() {
    return endpoint;
  }

  /** The version that it has switched to. Empty if it has none of this publisher's. */
  public OptionalLong number() {
    return number;
  }

  @Override
  public String toString() {
    return "SubscriberInfo(" + endpoint + ", " + number + ")";
  }
}
