package io.tensorferry.actors;

import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.internal.akka.Asks;
import io.tensorferry.actors.internal.akka.ChannelAccess;
import io.tensorferry.actors.internal.scope.Reason;

/** Made by {@link ChannelAccess}, through reflection. */
final class ChannelInternals extends ChannelAccess {
  @Override
  public Reason reason(Object event) {
    return event instanceof Channel.Answer answer
        ? answer.reason
        : ((Channel.Returned) event).reason;
  }

  @Override
  public void waitForRoom(Object send) {
    ((Send) send).outgoing.waitsForRoom = true;
  }

  @Override
  public Asks newAsks(ActorSystem<?> system) {
    return new OpenRequests(system);
  }
}
