package io.tensorferry.cluster.internal.members;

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
 * One channel's handler. It passes every event on to the service's, and first tells the manager
 * what that must know: so a service that sees a {@code Closed} and asks again gets a new channel.
 */
final class MemberChannelHandler {
  /** How long it goes on passing on answers to commands that came after the close. */
  private static final Duration LINGER = Duration.ofMinutes(1);

  /** An {@code Established} or a {@code Closed}. */
  record Changed(MemberChannelState.Key key, Channel.Event event)
      implements NoSerializationVerificationNeeded {}

  record Idle(MemberChannelState.Key key, ActorRef<Channel.Command> channel)
      implements NoSerializationVerificationNeeded {}

  private enum Timer implements NoSerializationVerificationNeeded {
    INSPECT,
    STOP
  }

  private final MemberChannelState.Key key;
  private final ActorRef<Channel.Event> handler;
  private final ActorRef<Object> manager;
  private final Duration idleTimeout;

  private @Nullable ActorRef<Channel.Command> channel;
  private long traffic;

  MemberChannelHandler(
      MemberChannelState.Key key,
      ActorRef<Channel.Event> handler,
      ActorRef<Object> manager,
      Duration idleTimeout) {
    this.key = key;
    this.handler = handler;
    this.manager = manager;
    this.idleTimeout = idleTimeout;
  }

  Behavior<Object> behavior() {
    return Behaviors.setup(context -> Behaviors.withTimers(timers -> forwarding(context, timers)));
  }

  private Behavior<Object> forwarding(ActorContext<Object> context, TimerScheduler<Object> timers) {
    context.watch(handler);
    return Behaviors.receive(Object.class)
        .onMessage(Channel.Event.class, event -> onEvent(event, timers))
        .onMessage(ChannelInfo.class, this::onInfo)
        .onMessageEquals(Timer.INSPECT, () -> inspect(context.getSelf()))
        .onMessageEquals(Timer.STOP, Behaviors::stopped)
        .onSignal(Terminated.class, stopped -> closeAndStop())
        .build();
  }

  private Behavior<Object> onEvent(Channel.Event event, TimerScheduler<Object> timers) {
    if (event instanceof Channel.Established) {
      channel = event.channel();
      manager.tell(new Changed(key, event));
      timers.startTimerWithFixedDelay(Timer.INSPECT, idleTimeout);
    } else if (event instanceof Channel.Closed) {
      manager.tell(new Changed(key, event));
      channel = null;
      timers.cancel(Timer.INSPECT);
      timers.startSingleTimer(Timer.STOP, LINGER);
    }
    handler.tell(event);
    return Behaviors.same();
  }

  /** In good order, or the other member would take this for a failure. */
  private Behavior<Object> closeAndStop() {
    if (channel != null) {
      channel.tell(Channel.close(MemberChannelManager.CLOSE_DEADLINE));
    }
    return Behaviors.stopped();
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
      manager.tell(new Idle(key, channel));
    }
    return Behaviors.same();
  }
}
