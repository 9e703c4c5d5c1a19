package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.akka.Standby;
import io.tensorferry.actors.internal.receive.Incoming;
import io.tensorferry.actors.internal.receive.ReceiveEvents;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.send.Outgoing;
import io.tensorferry.actors.internal.send.SendEvents;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.payload.Payload;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Makes a channel's events, and tells them to its handler or to whoever asked. Any thread. */
record EventPublisher(
    ActorRef<Channel.Command> channel, ActorRef<Channel.Event> handler, @Nullable Standby standby)
    implements SendEvents, ReceiveEvents {

  /** For refusals, whose speed does not matter. */
  EventPublisher(ActorRef<Channel.Command> channel, ActorRef<Channel.Event> handler) {
    this(channel, handler, null);
  }

  @Override
  @SuppressWarnings("unchecked") // Only Send.answerTo sets it.
  public void answer(Outgoing send, Outcome outcome, Reason reason) {
    if (send.replyTo != null) {
      tell(
          (ActorRef<Channel.Answer>) send.replyTo,
          new Channel.Answer(channel, send.token, outcome, reason));
    } else if (outcome != Outcome.SENT && outcome != Outcome.DELIVERED) {
      handler.tell(new Channel.Answer(channel, send.token, outcome, reason));
    }
  }

  @Override
  public void received(Payload message, @Nullable Object token) {
    tell(handler, new Channel.Received(channel, TensorAccess.get().message(message), token));
  }

  @Override
  public void returned(@Nullable Payload memory, @Nullable Object token, Reason reason) {
    TensorMessage message =
        memory == null ? TensorMessage.of(Map.of()) : TensorAccess.get().message(memory);
    handler.tell(new Channel.Returned(channel, message, token, reason));
  }

  @Override
  public void offered(Incoming message) {
    tell(handler, new Channel.Offer(channel, message));
  }

  <T> void tell(ActorRef<T> actor, T event) {
    if (standby == null) {
      actor.tell(event);
    } else {
      standby.tell(actor, event);
    }
  }
}
