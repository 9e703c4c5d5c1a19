package io.tensorferry.actors;

import org.jspecify.annotations.Nullable;

/** A {@link RecordCodec} could not write or read a record. The message is still its owner's. */
public final class RecordException extends IllegalArgumentException {
  RecordException(String message, @Nullable Throwable cause) {
    super(message, cause);
  }
}
