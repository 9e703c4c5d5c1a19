package io.tensorferry.actors;

import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.util.Locale;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A request will get no reply. It holds no memory, and is safe on any thread. */
public final class RequestFailedException extends IOException {
  /** The causes. Later releases may add some. */
  public enum Kind {
    /** The peer's handler never got the request, so asking again is safe. */
    NOT_SENT,
    /** The peer answered with {@link Requests#fail}. */
    FAILED_BY_PEER,
    /** The channel ended before the reply. The peer may have acted on the request. */
    CHANNEL_CLOSED,
    /** The channel does not report to the {@link Asker#handler}, so any reply went elsewhere. */
    WRONG_HANDLER
  }

  /** What went wrong, whichever end found it. Later releases may add some. */
  public enum Code {
    /** There was no room for the request. It did not run, and its memory is unchanged. */
    OVERLOADED,
    /** The request could not be finished in its time. It may have run. */
    DEADLINE,
    /** The request itself is at fault, so that asking again would fail again. */
    INVALID,
    /** Nobody could take the request. It did not run, and its memory is unchanged. */
    UNAVAILABLE,
    /** Anything else, such as a handler's exception or a lost connection. It may have run. */
    INTERNAL;

    final String wireName = name().toLowerCase(Locale.ROOT);

    static Code fromWire(@Nullable String name) {
      for (Code code : values()) {
        if (code.wireName.equals(name)) {
          return code;
        }
      }
      return INTERNAL;
    }
  }

  private final Kind kind;
  private final Code code;
  private final String trace;
  private final String reason;
  private final boolean needsResume;
  private final transient @Nullable CloseReason closeReason;

  RequestFailedException(
      Kind kind,
      Code code,
      String reason,
      String trace,
      @Nullable CloseReason closeReason,
      boolean needsResume) {
    super(
        kind
            + (kind == Kind.FAILED_BY_PEER && code != Code.INTERNAL ? " (" + code + "): " : ": ")
            + reason
            + (trace.isEmpty() ? "" : "\n" + trace));
    this.code = code;
    this.trace = trace;
    this.kind = kind;
    this.needsResume = needsResume;
    this.reason = reason;
    this.closeReason = closeReason;
  }

  /**
   * A failure of your own, such as for a service's handler to throw. Its kind is {@link
   * Kind#NOT_SENT} if the code says that the request did not run, or else {@link
   * Kind#FAILED_BY_PEER}.
   */
  public static RequestFailedException of(Code code, String reason) {
    Kind kind = didNotRun(code) ? Kind.NOT_SENT : Kind.FAILED_BY_PEER;
    return new RequestFailedException(kind, code, Text.reason(reason), "", null, false);
  }

  public Kind kind() {
    return kind;
  }

  public Code code() {
    return code;
  }

  /** Whether the request certainly did not run, so that asking again cannot make a duplicate. */
  public boolean didNotRun() {
    return kind == Kind.NOT_SENT || didNotRun(code);
  }

  private static boolean didNotRun(Code code) {
    return code == Code.OVERLOADED || code == Code.UNAVAILABLE;
  }

  /** Printable lines on where the peer failed, such as a Python traceback, or empty. */
  public String trace() {
    return trace;
  }

  /** One printable line for people: for {@link Kind#FAILED_BY_PEER}, the peer's own words. */
  public String reason() {
    return reason;
  }

  /** For {@link Kind#CHANNEL_CLOSED}, why: empty only if the handler stopped first. */
  public Optional<CloseReason> closeReason() {
    return Optional.ofNullable(closeReason);
  }

  /**
   * Whether the channel refuses every send and request until it is {@linkplain Channel#resume
   * resumed}.
   */
  public boolean needsResume() {
    return needsResume;
  }
}
