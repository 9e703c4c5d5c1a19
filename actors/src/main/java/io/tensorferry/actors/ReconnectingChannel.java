package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.bootstrap.Backoff;
import io.tensorferry.actors.internal.config.ChannelConfig;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.receive.ReceiveBuffers;
import io.tensorferry.actors.internal.scope.Ending;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.send.SendGate;
import io.tensorferry.actors.internal.session.Session;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * One channel for its user, over one connection after another. Each connection is a plain channel
 * on the same loop, whose handler this actor is, so the plain channel knows nothing of this.
 *
 * <pre>
 * DIALLING --Established--> UP --CLOSING--> DRAINING --its last answer--> WAITING --> DIALLING
 * </pre>
 */
final class ReconnectingChannel {
  /** This actor keeps the close's deadlines, which may span connections. */
  private static final Duration NO_DEADLINE = ChronoUnit.FOREVER.getDuration();

  private enum Phase {
    DIALLING,
    UP,
    DRAINING,
    WAITING,
    ENDED
  }

  /** Work that must go through the mailbox, because it may stop the actor or is from elsewhere. */
  private record Task(Runnable work)
      implements DeadLetterSuppression, NoSerializationVerificationNeeded {}

  private final Object key;
  private final ActorRef<Object> self;
  private final Loop loop;
  private final ChannelSpawner.Shared shared;
  private final ChannelConfig settings;
  private final EventPublisher events;
  private final Function<ActorRef<Channel.Event>, ActorRef<Channel.Command>> dial;
  private final RelayedSends sends;
  private final Backoff backoff;
  private final Set<ReceiveBuffers> posts = new LinkedHashSet<>();
  private final List<ActorRef<? super Channel.Closed>> closers = new ArrayList<>();
  private final List<Loop.Timer> closeDeadlines = new ArrayList<>();

  private Phase phase = Phase.WAITING;
  private Loop.Timer retry = Loop.Timer.NONE;
  private boolean closing;
  private boolean handlerStopped;

  /** The cause, if the close is for work that has failed. */
  private @Nullable String failure;

  /** Null from a connection's {@code Closed} until the next is dialled. */
  private @Nullable ActorRef<Channel.Command> connection;

  private boolean wasUp;
  private long upSinceNs;

  /** Why no further connection is made, once that is decided. */
  private @Nullable Ending ending;

  // What answers for the channel between two connections.
  private @Nullable ChannelInfo firstInfo;
  private @Nullable ChannelInfo lastInfo;
  private @Nullable CloseReason lastReason;

  private ReconnectingChannel(
      Object key,
      ActorRef<Object> self,
      Loop loop,
      ChannelSpawner.Shared shared,
      ChannelConfig settings,
      ActorRef<Channel.Event> handler,
      SendGate gate,
      Function<ActorRef<Channel.Event>, ActorRef<Channel.Command>> dial) {
    this.key = key;
    this.self = self;
    this.loop = loop;
    this.shared = shared;
    this.settings = settings;
    this.dial = dial;
    events = new EventPublisher(self.narrow(), handler, shared.standbys().get(loop));
    Task advance = new Task(this::advanceClose);
    sends =
        new RelayedSends(
            loop,
            gate,
            shared.services().statistics,
            events,
            self.narrow(),
            () -> self.tell(advance));
    backoff =
        new Backoff(
            settings.reconnectMinBackoff, settings.reconnectMaxBackoff, new SplittableRandom());
  }

  /**
   * @param key what {@code shared.live()} knows it by
   * @param dial opens a plain channel on {@code loop}, which reports to the given handler
   */
  static Behavior<Channel.Command> create(
      Object key,
      Loop loop,
      ChannelSpawner.Shared shared,
      ChannelConfig settings,
      ActorRef<Channel.Event> handler,
      SendGate gate,
      Function<ActorRef<Channel.Event>, ActorRef<Channel.Command>> dial) {
    return Behaviors.setup(
            actor -> {
              ReconnectingChannel channel =
                  new ReconnectingChannel(
                      key, actor.getSelf(), loop, shared, settings, handler, gate, dial);
              actor.watchWith(handler, new Task(channel::onHandlerStopped));
              channel.redial();
              return Behaviors.receive(Object.class)
                  .onAnyMessage(channel::receive)
                  .onSignal(PostStop.class, signal -> channel.onStopped())
                  .build();
            })
        .narrow();
  }

  private Behavior<Object> receive(Object message) {
    if (message instanceof Operation operation) {
      onOperation(operation);
    } else if (message instanceof Channel.Answer answer) {
      sends.onAnswer(answer);
    } else if (message instanceof Channel.StateChanged changed) {
      onStateChanged(changed);
    } else if (message instanceof Channel.Closed closed) {
      onConnectionClosed(closed);
    } else if (message instanceof Channel.Event event) {
      report(event);
    } else if (message instanceof Task task) {
      task.work.run();
    }
    return phase == Phase.ENDED ? Behaviors.stopped() : Behaviors.same();
  }

  private void onOperation(Operation operation) {
    if (operation instanceof Send send) {
      if (send.claimFor(events)) {
        sends.submit(send.outgoing);
      }
    } else if (operation instanceof Operations.CancelSend cancel) {
      sends.cancel(cancel.send, Reason.SENDER_CANCELLED);
    } else if (operation instanceof Operations.Close close) {
      close(
          close.deadline == null ? settings.closeTimeout : close.deadline,
          close.replyTo,
          close.failure);
    } else if (operation instanceof Post post && phase != Phase.UP) {
      if (post.claimFor(events)) {
        posts.add(post.buffers);
      }
    } else if (operation instanceof Operations.CancelPost cancel && posts.remove(cancel.post)) {
      cancel.post.giveBack(events, Reason.RECEIVER_CANCELLED);
    } else if (operation instanceof Operations.FinishTransfers finish
        && !finish.last
        && sends.hasWaiting()) {
      if (!finish.done.isDone()) {
        after(Session.LOOK_INTERVAL, () -> onOperation(finish));
      }
    } else if (connection != null) {
      connection.tell(operation);
    } else {
      operation.refuse(
          new ClosedChannel(
              requireNonNull(lastReason), sends.undelivered, requireNonNull(firstInfo)),
          events);
    }
  }

  private void onStateChanged(Channel.StateChanged changed) {
    lastInfo = changed.info();
    report(changed);
    if (changed.state() == ChannelState.INITIALIZING) {
      firstInfo = changed.info();
    } else if (changed.state() == ChannelState.CLOSING && !(closing && phase == Phase.UP)) {
      // Not for this end's own close, during which the connection still takes posts and cancels.
      drain();
    } else if (changed.state() == ChannelState.ESTABLISHED && ending == null) {
      ActorRef<Channel.Command> established = changed.channel();
      phase = Phase.UP;
      wasUp = true;
      upSinceNs = loop.nowNs();
      posts.forEach(post -> established.tell(new Post(post)));
      posts.clear();
      sends.attach(established);
      advanceClose();
    }
  }

  private void drain() {
    phase = Phase.DRAINING;
    sends.detach();
  }

  // Commands that raced the end are answered after the Closed, so one more is sent behind them.
  private void onConnectionClosed(Channel.Closed closed) {
    drain();
    connection = null;
    lastReason = closed.reason();
    closed.channel().tell(new Operations.Barrier(() -> self.tell(new Task(this::onDrained))));
  }

  private void onDrained() {
    CloseReason reason = requireNonNull(lastReason);
    boolean closedHere = reason.kind() == Kind.CLOSED;
    if (ending != null && !wasUp) {
      finish(ending);
    } else if (ending != null || closedHere || (closing && !sends.hasWaiting())) {
      finish(reason);
    } else {
      phase = Phase.WAITING;
      sends.failedAttempt = wasUp ? null : reason;
      Duration delay = backoff.next(wasUp ? loop.nowNs() - upSinceNs : 0);
      retry = after(delay, this::redial);
      events
          .handler()
          .tell(
              new Channel.Disconnected(
                  events.channel(), reason, backoff.failures(), delay, sends.needsResume()));
    }
  }

  private void redial() {
    wasUp = false;
    phase = Phase.DIALLING;
    try {
      connection = dial.apply(self.narrow());
    } catch (IllegalStateException terminating) {
      onStopped();
    }
  }

  private void onHandlerStopped() {
    handlerStopped = true;
    close(settings.closeTimeout, null, closing ? null : Operations.HANDLER_STOPPED);
  }

  private void close(
      Duration deadline,
      @Nullable ActorRef<? super Channel.Closed> replyTo,
      @Nullable String cause) {
    closing = true;
    failure = failure == null ? cause : failure;
    sends.close();
    if (replyTo != null) {
      closers.add(replyTo);
    }
    closeDeadlines.add(after(deadline, this::onCloseDeadline));
    advanceClose();
  }

  private void onCloseDeadline() {
    String cause = "no connection was made for what was sent before the close's deadline";
    CloseReason attempt = sends.failedAttempt;
    giveUp(
        attempt == null ? Kind.TIMED_OUT : attempt.kind(),
        attempt == null ? cause : attempt.cause() + "; " + cause);
  }

  private void advanceClose() {
    if (!closing) {
      return;
    }
    if (connection != null && handlerStopped) {
      connection.tell(Operations.REFUSE_ARRIVALS);
    }
    if (phase == Phase.UP) {
      requireNonNull(connection).tell(new Operations.Close(NO_DEADLINE, null, failure));
    } else if (!sends.hasWaiting()) {
      ending =
          requireNonNullElse(
              ending,
              failure == null
                  ? new Ending(Kind.CLOSED, "this end closed it")
                  : new Ending(Kind.LOCAL_FAILURE, failure));
      giveUp(Kind.CLOSED, ending.cause());
    }
  }

  private void giveUp(Kind kind, String cause) {
    if (ending == null) {
      ending = new Ending(kind, cause);
    }
    if (phase == Phase.WAITING) {
      finish(ending);
    } else if (connection != null && (!wasUp || kind != Kind.CLOSED)) {
      connection.tell(new Operations.Close(Duration.ZERO, null, failure));
    }
  }

  private Behavior<Object> onStopped() {
    if (phase != Phase.ENDED) {
      Kind kind = sends.hasWaiting() ? Kind.LOCAL_FAILURE : Kind.CLOSED;
      finish(new Ending(kind, "the actor system terminated"));
    }
    return Behaviors.same();
  }

  private void finish(Ending cause) {
    if (lastInfo == null) {
      // The actor system is going, and not even the first connection has started.
      release(cause.cause());
      shared.live().remove(key);
    } else {
      finish(
          new CloseReason(cause.kind(), lastInfo.peer(), ChannelState.INITIALIZING, cause.cause()));
    }
  }

  private void finish(CloseReason reason) {
    release(reason.message());
    ClosedChannel ended = new ClosedChannel(reason, sends.undelivered, requireNonNull(lastInfo));
    shared.stopped().put(self, events.handler(), ended);
    Channel.Closed closed = ended.closed(events.channel());
    events.handler().tell(closed);
    closers.forEach(closer -> closer.tell(closed));
    shared.live().remove(key);
  }

  private void release(String why) {
    Reason reason = Reason.of(why);
    phase = Phase.ENDED;
    retry.cancel();
    closeDeadlines.forEach(Loop.Timer::cancel);
    sends.finish(reason);
    posts.forEach(post -> post.giveBack(events, reason));
    posts.clear();
  }

  private void report(Channel.Event event) {
    events.tell(events.handler(), Channel.renamed(event, events.channel()));
  }

  private Loop.Timer after(Duration delay, Runnable work) {
    return loop.schedule(
        Math.max(0, TimeUnit.NANOSECONDS.convert(delay)), () -> self.tell(new Task(work)));
  }
}
