package io.tensorferry.verbs.internal;

import java.util.Locale;

/** The ways to carry a channel, best first. */
public enum ProviderKind {
  SHM,
  IBVERBS,
  TCP;

  /** The name used in settings, on the command line and on the wire. */
  public String label() {
    return name().toLowerCase(Locale.ROOT);
  }
}
