package io.tensorferry.cluster;

import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.Terminated;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.javadsl.TimerScheduler;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelInfo;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * One channel's handler. It passes every event on to the service's, and first tells the switchboard
 * what that must know: so a service that sees a {@code Closed} and asks again gets a new channel.
 */
final class Link {
  /** How long it goes on passing on answers to commands that came after the close. */
  private static final Duration LINGER = Duration.ofMinutes(1);

  /** An {@code Established} or a {@code Closed}. */
  record Changed(Line.Key key, Channel.Event event) implements NoSerializationVerificationNeeded {}

  record Idle(Line.Key key, ActorRef<Channel.Command> channel)
      implements NoSerializationVerificationNeeded {}

  private enum Timer implements NoSerializationVerificationNeeded {
    INSPECT,
    STOP
  }

  private final Line.Key key;
  private final ActorRef<Channel.Event> handler;
  private final ActorRef<Object> switchboard;
  private final Duration idleTimeout;

  private @Nullable ActorRef<Channel.Command> channel;
  private long traffic;

  Link(
      Line.Key key,
      ActorRef<Channel.Event> handler,
      ActorRef<Object> switchboard,
      Duration idleTimeout) {
    this.key = key;
    this.handler = handler;
    this.switchboard = switchboard;
    this.idleTimeout = idleTimeout;
  }

  Behavior<Object> behavior() {
    return Behaviors.setup(context -> Behaviors.withTimers(timers -> relaying(context, timers)));
  }

  private Behavior<Object> relaying(ActorContext<Object> context, TimerScheduler<Object> timers) {
    context.watch(handler);
    return Behaviors.receive(Object.class)
        .onMessage(Channel.Event.class, event -> onEvent(event, timers))
        .onMessage(ChannelInfo.class, this::onInfo)
        .onMessageEquals(Timer.INSPECT, () -> inspect(context.getSelf()))
        .onMessageEquals(Timer.STOP, Behaviors::stopped)
        .onSignal(Terminated.class, stopped -> Behaviors.stopped())
        .build();
  }

  private Behavior<Object> onEvent(Channel.Event event, TimerScheduler<Object> timers) {
    if (event instanceof Channel.Established) {
      channel = event.channel();
      switchboard.tell(new Changed(key, event));
      timers.startTimerWithFixedDelay(Timer.INSPECT, idleTimeout);
    } else if (event instanceof Channel.Closed) {
      switchboard.tell(new Changed(key, event));
      timers.cancel(Timer.INSPECT);
      timers.startSingleTimer(Timer.STOP, LINGER);
    }
    handler.tell(event);
    return Behaviors.same();
  }

  private Behavior<Object> inspect(ActorRef<Object> self) {
    if (channel != null) {
      channel.tell(Channel.inspect(self.narrow()));
    }
    return Behaviors.same();
  }

  private Behavior<Object> onInfo(ChannelInfo info) {
    long before = traffic;
    traffic =
        info.messagesSent()
            + info.messagesReceived()
            + info.pairs().stream()
                .mapToLong(pair -> pair.bytesSent() + pair.bytesReceived())
                .sum();
    boolean heldUp = info.isWaitingForCredit() || info.isWaitingForMemory();
    if (channel != null && traffic == before && !heldUp) {
      switchboard.tell(new Idle(key, channel));
    }
    return Behaviors.same();
  }
}
