package io.tensorferry.cli.support;

import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.Set;

/** A failure's stack trace with every message made printable, since one may quote a peer. */
public final class PrintableTrace extends Exception {
  private PrintableTrace(Throwable failure, Set<Throwable> seen) {
    super(Terminal.printable(failure.toString()));
    seen.add(failure);
    setStackTrace(failure.getStackTrace());
    Throwable cause = failure.getCause();
    if (cause != null && !seen.contains(cause)) {
      initCause(new PrintableTrace(cause, seen));
    }
    for (Throwable suppressed : failure.getSuppressed()) {
      if (!seen.contains(suppressed)) {
        addSuppressed(new PrintableTrace(suppressed, seen));
      }
    }
  }

  public static PrintableTrace of(Throwable failure) {
    return new PrintableTrace(failure, Collections.newSetFromMap(new IdentityHashMap<>()));
  }

  // The message starts with the original's class.
  @Override
  @SuppressWarnings("OverrideThrowableToString")
  public String toString() {
    return String.valueOf(getMessage());
  }
}
