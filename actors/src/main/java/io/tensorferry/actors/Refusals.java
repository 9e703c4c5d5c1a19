package io.tensorferry.actors;

import org.jspecify.annotations.Nullable;

/** The reasons for which a channel refuses every send until it is told to resume. */
final class Refusals {
  static final String AFTER_LOSS =
      "an earlier send was lost with its connection: tell Channel.resume() to go on";

  private static final String TOO_MANY = queueFull("max-queued-sends");
  private static final String TOO_LARGE = queueFull("max-queued-bytes");

  private Refusals() {}

  /** Null if there is room for a send of {@code bytes}, as there is for any when none waits. */
  static @Nullable String ifFull(
      ChannelSettings settings, int queuedSends, long queuedBytes, long bytes) {
    if (queuedSends >= settings.maxQueuedSends) {
      return TOO_MANY;
    }
    return queuedBytes > 0 && queuedBytes + bytes > settings.limits.queuedBytes()
        ? TOO_LARGE
        : null;
  }

  static boolean needResume(String reason) {
    return reason.equals(TOO_MANY) || reason.equals(TOO_LARGE) || reason.equals(AFTER_LOSS);
  }

  private static String queueFull(String setting) {
    return "the send queue was full (tensorferry.channel."
        + setting
        + "): wait for answers, then tell Channel.resume()";
  }
}
