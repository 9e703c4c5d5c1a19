package io.tensorferry.verbs.internal.tcp;

import java.io.IOException;

/** The peer broke the framing. */
final class FramingException extends IOException {
  FramingException(String message) {
    super(message);
  }
}
