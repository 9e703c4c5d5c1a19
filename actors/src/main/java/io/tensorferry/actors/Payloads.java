package io.tensorferry.actors;

import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.payload.Payload;

/** Turns messages into the memory that a channel holds, and back. */
final class Payloads {

  private Payloads() {}

  static Payload pin(TensorMessage message) {
    return TensorAccess.get().pin(message);
  }

  static TensorMessage toMessage(Payload payload) {
    return TensorAccess.get().message(payload);
  }
}
