package io.tensorferry.actors.internal.receive;

import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.tensors.internal.payload.Payload;
import org.jspecify.annotations.Nullable;

/**
 * What a channel's handler hears of arriving messages. Each call passes on the memory that it
 * names.
 */
public interface ReceiveEvents {
  void received(Payload message, @Nullable Object token);

  /** {@code memory} is null for an offer that was accepted into the pool. Any thread. */
  void returned(@Nullable Payload memory, @Nullable Object token, Reason reason);

  void offered(Incoming message);
}
