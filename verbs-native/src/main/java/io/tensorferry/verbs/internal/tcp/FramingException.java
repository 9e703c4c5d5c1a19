package io.tensorferry.verbs.internal.tcp;

import java.io.IOException;

/** The peer broke the framing. */
final class FramingException extends IOException {
  FramingException(String message) {
    super(message);
  }

  /** The peer's first bytes are of another protocol. */
  static FramingException foreign(boolean dialler) {
    return new FramingException(
        dialler
            ? "it is no Tensorferry listener: check the host and port"
            : "it does not speak Tensorferry");
  }
}
