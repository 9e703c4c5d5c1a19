package io.tensorferry.actors.internal;

import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Kind;
import java.lang.reflect.Constructor;
import org.jspecify.annotations.Nullable;

/** Reaches the constructor of {@link RequestFailedException}, which is not for users. */
final class RequestFailures {
  private RequestFailures() {}

  static RequestFailedException create(
      Kind kind, String reason, @Nullable CloseReason closeReason) {
    try {
      Constructor<RequestFailedException> constructor =
          RequestFailedException.class.getDeclaredConstructor(
              Kind.class, String.class, CloseReason.class);
      constructor.setAccessible(true);
      return constructor.newInstance(kind, reason, closeReason);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("RequestFailedException has lost its constructor", e);
    }
  }
}
