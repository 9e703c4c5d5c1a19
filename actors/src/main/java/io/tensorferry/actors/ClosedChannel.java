package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.scope.Ending;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.send.Undelivered;
import io.tensorferry.actors.internal.session.Session;

/** What it takes to answer for a channel that has stopped. It must not refer to that channel. */
record ClosedChannel(CloseReason closeReason, Undelivered undelivered, ChannelInfo info) {
  static ClosedChannel of(Session session) {
    ChannelInfo info = new ChannelInfo(session);
    Ending ending = session.result().ending();
    return new ClosedChannel(
        new CloseReason(ending.kind(), info.peer(), session.result().state(), ending.cause()),
        session.outbound.undelivered,
        info);
  }

  Reason reason() {
    return Reason.of(closeReason.message());
  }

  Channel.Closed closed(ActorRef<Channel.Command> channel) {
    return new Channel.Closed(channel, closeReason, undelivered.count());
  }
}
