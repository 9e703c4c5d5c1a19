package io.tensorferry.actors.internal.receive;

import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.payload.Payload;
import org.jspecify.annotations.Nullable;

/** A receiver's decision on where one message goes. Once told to a channel, on its loop. */
public final class ReceiveBuffers {
  /** Null for the pool. */
  final @Nullable Payload memory;

  public final @Nullable Object token;

  /** The channel that this was posted to, until the memory goes back. */
  @Nullable Inbound postedTo;

  /** The message that is arriving in it. */
  @Nullable Incoming filledBy;

  private ReceiveBuffers(@Nullable Payload memory, @Nullable Object token) {
    this.memory = memory;
    this.token = token;
  }

  public static ReceiveBuffers pool() {
    return new ReceiveBuffers(null, null);
  }

  /** Takes over the buffers if they can hold a message, and {@code wanted} if that is known. */
  public static ReceiveBuffers take(
      TensorMessage buffers, @Nullable Descriptor wanted, @Nullable Object token) {
    Payload memory = TensorAccess.get().pin(buffers);
    String problem = wanted == null ? null : memory.mismatch(wanted);
    if (problem == null) {
      problem = memory.problemAsTarget();
    }
    if (problem != null) {
      memory.release();
      throw new IllegalArgumentException(problem);
    }
    buffers.close();
    return new ReceiveBuffers(memory, token);
  }

  public void giveBack(ReceiveEvents events, Reason reason) {
    postedTo = null;
    events.returned(memory, token, reason);
  }
}
