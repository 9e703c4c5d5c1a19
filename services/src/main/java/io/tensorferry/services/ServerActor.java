package io.tensorferry.services;

import akka.actor.Cancellable;
import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.javadsl.AbstractBehavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.javadsl.Receive;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** The handler of a server's channels: it checks requests, hands them on, and drains. */
final class ServerActor extends AbstractBehavior<Object> {
  private static final Duration TICK = Duration.ofMillis(50);
  private static final int MAX_ID_CHARS = 512;

  /** What a drain that is out of time leaves for the last refusals to get out. */
  private static final Duration LAST_WORDS = Duration.ofMillis(250);

  private interface Command extends NoSerializationVerificationNeeded, DeadLetterSuppression {}

  record Drain(Duration timeout) implements Command {}

  private record ActorStopped(ActorRef<?> actor) implements Command {}

  private final ServerState server;
  private final Runner runner;
  private final Cancellable ticks;
  private final Map<ActorRef<Channel.Command>, Caller> callers = new HashMap<>();
  private @Nullable Long drainEndsNs;

  private ServerActor(ActorContext<Object> context, ServerState server) {
    super(context);
    this.server = server;
    runner = server.runner;
    ticks = Tick.every(TICK, context);
    server.routes.values().stream()
        .map(route -> route.method.actor)
        .filter(Objects::nonNull)
        .distinct()
        .forEach(actor -> context.watchWith(actor, new ActorStopped(actor)));
  }

  static Behavior<Object> create(ServerState server) {
    return Behaviors.setup(context -> new ServerActor(context, server));
  }

  @Override
  public Receive<Object> createReceive() {
    return newReceiveBuilder()
        .onMessage(Channel.Received.class, this::onReceived)
        .onMessage(Channel.Answer.class, this::onAnswer)
        .onMessage(Channel.StateChanged.class, this::onStateChanged)
        .onMessage(Channel.Closed.class, this::onClosed)
        .onMessage(Channel.Event.class, other -> this)
        .onMessage(Drain.class, this::onDrain)
        .onMessage(ActorStopped.class, this::onActorStopped)
        .onMessageEquals(Tick.INSTANCE, this::onTick)
        .onSignal(PostStop.class, stopped -> onStopped())
        .build();
  }

  private Behavior<Object> onReceived(Channel.Received received) {
    TensorMessage request = received.message();
    if (!Requests.isRequest(request)) {
      return abort(received, "a service takes only requests: use ask, not send");
    }
    // A reply repeats the id, and one that is past the limits could not even be built.
    if (Caller.idOf(request).length() > MAX_ID_CHARS) {
      return abort(received, "give a request an id of at most " + MAX_ID_CHARS + " characters");
    }
    Caller caller = callerOf(received.channel());
    String name = request.metadata().getOrDefault(ServiceKeys.METHOD, "");
    Route route = server.routes.get(name);
    if (route == null) {
      server.unknownMethods.incrementAndGet();
      caller.fail(request, Code.INVALID, noSuchMethod(name));
    } else {
      admit(new Job(caller, route, request, System.nanoTime()));
    }
    return this;
  }

  private Behavior<Object> abort(Channel.Received received, String why) {
    received.message().close();
    received.channel().tell(Channel.abort(why));
    return this;
  }

  private void admit(Job job) {
    if (job.isCancelled()) {
      job.drop();
    } else if (job.caller.closing || (drainEndsNs != null && !job.caller.hearsOfDraining)) {
      job.refuse(Code.UNAVAILABLE, "the server is shutting down: call another");
    } else if (job.route.actorStopped) {
      job.refuse(Code.UNAVAILABLE, "the actor of " + job.route + " has stopped");
    } else if (!server.isWilling()) {
      job.refuse(Code.UNAVAILABLE, "the server is not ready: call another, or try later");
    } else if (job.route.method.maxRows == 0 || measure(job)) {
      runner.offer(job);
    }
  }

  private static boolean measure(Job job) {
    try {
      Batches.measure(job);
      return true;
    } catch (IllegalArgumentException e) {
      job.refuse(Code.INVALID, String.valueOf(e.getMessage()));
      return false;
    }
  }

  private String noSuchMethod(String name) {
    return "the server has no "
        + (name.isEmpty() ? "default method" : "method " + Text.quote(name))
        + ": call "
        + server.routes.values().stream().map(Route::toString).collect(Collectors.joining(" or "));
  }

  private Behavior<Object> onAnswer(Channel.Answer answer) {
    Caller caller = callers.get(answer.channel());
    if (caller != null && !answer.succeeded()) {
      caller.onNotSent(answer);
    }
    return this;
  }

  private Behavior<Object> onStateChanged(Channel.StateChanged changed) {
    Caller caller = callerOf(changed.channel());
    if (changed instanceof Channel.Established) {
      caller.hearsOfDraining = changed.info().peer().metadata().containsKey(ServiceKeys.SERVICE);
      caller.established = true;
      if (drainEndsNs != null) {
        tellOfDraining(caller);
      }
    }
    return this;
  }

  private Behavior<Object> onClosed(Channel.Closed closed) {
    Caller caller = callers.remove(closed.channel());
    if (caller != null && caller.open.get() > 0) {
      runner.scheduler.sweep();
    }
    return stopIfDrained();
  }

  private Behavior<Object> onActorStopped(ActorStopped stopped) {
    for (Route route : server.routes.values()) {
      route.actorStopped |= stopped.actor.equals(route.method.actor);
    }
    for (Run run : runner.scheduler.running()) {
      if (run.route.actorStopped) {
        run.end(null, new IllegalStateException("the actor has stopped"));
      }
    }
    return this;
  }

  private Behavior<Object> onDrain(Drain drain) {
    long endsNs = System.nanoTime() + drain.timeout.toNanos();
    if (drainEndsNs == null) {
      callers.values().forEach(ServerActor::tellOfDraining);
    }
    if (drainEndsNs == null || endsNs - drainEndsNs < 0) {
      drainEndsNs = endsNs;
    }
    return onTick();
  }

  private static void tellOfDraining(Caller caller) {
    if (caller.hearsOfDraining) {
      caller.channel.tell(
          Channel.send(TensorMessage.builder().metadata(ServiceKeys.DRAINING, "").build()));
    }
  }

  private Behavior<Object> onTick() {
    long nowNs = System.nanoTime();
    runner.scheduler.sweep();
    runner.scheduler.running().forEach(run -> abandonIfUnwanted(run, nowNs));
    if (drainEndsNs != null && nowNs - drainEndsNs >= 0) {
      runner.close();
      // Also those that are closing already, with more time than is left.
      callers.values().forEach(caller -> close(caller, LAST_WORDS));
      return nowNs - drainEndsNs > 2 * LAST_WORDS.toNanos() ? Behaviors.stopped() : stopIfDrained();
    }
    for (Caller caller : callers.values()) {
      boolean idle = !caller.resendFailures() && caller.open.get() == 0;
      // A service client closes by itself, so that no request of its own is cut off on the way.
      boolean oursToClose = caller.established && !caller.closing && !caller.hearsOfDraining;
      if (drainEndsNs != null && idle && oursToClose) {
        close(caller, Duration.ofNanos(drainEndsNs - nowNs));
      }
    }
    return stopIfDrained();
  }

  private static void close(Caller caller, Duration deadline) {
    caller.closing = true;
    caller.channel.tell(Channel.close(deadline));
  }

  /** A call that was lost, as by an actor's restart, would otherwise hold its place for good. */
  private void abandonIfUnwanted(Run run, long nowNs) {
    if (run.route.method.blocks || !run.jobs.stream().allMatch(Job::isCancelled)) {
      return;
    }
    if (run.unwantedSinceNs == null) {
      run.unwantedSinceNs = nowNs;
    }
    if (nowNs - run.unwantedSinceNs >= server.abandonAfterNs) {
      Runner.LOG.warn(
          "Gave up on a call of {} that nobody waits for: answer every call, or raise abandonAfter",
          run.route);
      run.abandon();
    }
  }

  private Behavior<Object> stopIfDrained() {
    return drainEndsNs != null && callers.isEmpty() && runner.scheduler.running().isEmpty()
        ? Behaviors.stopped()
        : this;
  }

  private Behavior<Object> onStopped() {
    ticks.cancel();
    server.draining = true;
    runner.close();
    server.stopped.complete(null);
    return this;
  }

  private Caller callerOf(ActorRef<Channel.Command> channel) {
    Caller caller = callers.get(channel);
    if (caller == null) {
      caller = new Caller(channel);
      callers.put(channel, caller);
    }
    return caller;
  }
}
