package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.Reason;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.payload.Payload;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** A channel's own address and its handler: what it takes to report an event. Any thread. */
record Audience(ActorRef<Channel.Command> channel, ActorRef<Channel.Event> handler) {
  void received(Payload payload, @Nullable Object token) {
    handler.tell(new Channel.Received(channel, Payloads.toMessage(payload), token));
  }

  void returned(@Nullable Payload memory, @Nullable Object token, Reason reason) {
    TensorMessage message =
        memory == null ? TensorMessage.of(Map.of()) : Payloads.toMessage(memory);
    handler.tell(new Channel.Returned(channel, message, token, reason));
  }
}
