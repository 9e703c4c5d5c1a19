package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import akka.actor.Cancellable;
import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.javadsl.AbstractBehavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.javadsl.Receive;
import java.io.IOException;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Keeps Python workers running, and their client's list up to date. */
final class WorkerSupervisor extends AbstractBehavior<Object> {
  private static final Logger LOG = LoggerFactory.getLogger(PythonWorkers.class);
  private static final Duration MIN_BACKOFF = Duration.ofMillis(100);
  private static final Duration MAX_BACKOFF = Duration.ofSeconds(30);

  /** Beats beyond the limit: for the next beat to come, and for the worker to show its stack. */
  private static final int GRACE_BEATS = 3;

  private interface Command extends NoSerializationVerificationNeeded, DeadLetterSuppression {}

  record Stop(Duration timeout) implements Command {}

  private record Restart(int index) implements Command {}

  /** What the supervisor shares with its {@link PythonWorkers}. */
  record Shared(
      ServiceClient client,
      CompletableFuture<Void> ready,
      CompletableFuture<Void> stopped,
      AtomicReference<List<Long>> pids) {}

  /** One worker, through its restarts. */
  private static final class Slot {
    @Nullable WorkerProcess process;
    WorkerProcess.@Nullable Ready ready;
    @Nullable String killedFor;
    long readyNs;
    Duration backoff = MIN_BACKOFF;
    boolean givenUp;
  }

  private final WorkerPlan plan;
  private final String secret;
  private final Shared shared;
  private final Cancellable ticks;
  private final List<Slot> slots;
  private @Nullable Long stopEndsNs;
  private @Nullable IOException failure;

  private WorkerSupervisor(
      ActorContext<Object> context, WorkerPlan plan, String secret, Shared shared) {
    super(context);
    this.plan = plan;
    this.secret = secret;
    this.shared = shared;
    slots = Stream.generate(Slot::new).limit(plan.count()).toList();
    ticks = Tick.every(WorkerPlan.BEAT, context);
    for (int index = 0; index < plan.count(); index++) {
      start(index);
    }
  }

  static Behavior<Object> create(WorkerPlan plan, String secret, Shared shared) {
    return Behaviors.setup(context -> new WorkerSupervisor(context, plan, secret, shared));
  }

  @Override
  public Receive<Object> createReceive() {
    return newReceiveBuilder()
        .onMessage(WorkerProcess.Ready.class, this::onReady)
        .onMessage(WorkerProcess.Exited.class, this::onExited)
        .onMessage(Restart.class, restart -> stopEndsNs == null ? start(restart.index) : this)
        .onMessage(Stop.class, stop -> stop(stop.timeout))
        .onMessageEquals(Tick.INSTANCE, this::onTick)
        .onSignal(PostStop.class, stopped -> onStopped())
        .build();
  }

  private Behavior<Object> start(int index) {
    Slot slot = slots.get(index);
    slot.killedFor = null;
    slot.process = new WorkerProcess(plan, index, getContext().getSelf()::tell);
    slot.process.start(secret);
    return this;
  }

  private Behavior<Object> onReady(WorkerProcess.Ready ready) {
    Slot slot = slots.get(ready.process().index);
    if (slot.process == ready.process() && slot.killedFor == null) {
      slot.ready = ready;
      slot.readyNs = System.nanoTime();
      ready.process().busyMs.set(0);
      publish();
      if (slots.stream().allMatch(each -> each.ready != null)) {
        shared.ready.complete(null);
      }
    }
    return this;
  }

  private Behavior<Object> onExited(WorkerProcess.Exited exited) {
    int index = exited.process().index;
    Slot slot = slots.get(index);
    if (slot.ready != null && System.nanoTime() - slot.readyNs > MAX_BACKOFF.toNanos()) {
      slot.backoff = MIN_BACKOFF;
    }
    slot.process = null;
    slot.ready = null;
    publish();
    if (stopEndsNs != null) {
      return stopIfAllExited();
    }
    String problem =
        plan.nameOf(index) + " " + (slot.killedFor == null ? exited.problem() : slot.killedFor);
    if (!shared.ready.isDone()) {
      failure = new IOException(problem + exited.lastOutput());
      return stop(Duration.ZERO);
    }
    if (exited.hopeless()) {
      LOG.error("{}. It is not restarted.", problem);
      slot.givenUp = true;
      return slots.stream().allMatch(each -> each.givenUp) ? stop(Duration.ZERO) : this;
    }
    LOG.warn("{}. It restarts in {} ms.{}", problem, slot.backoff.toMillis(), exited.lastOutput());
    getContext().scheduleOnce(slot.backoff, getContext().getSelf(), new Restart(index));
    slot.backoff = Collections.min(List.of(slot.backoff.multipliedBy(2), MAX_BACKOFF));
    return this;
  }

  /** Counts ticks and not time, so that a pause of this JVM kills nobody. */
  private Behavior<Object> onTick() {
    long beatMs = WorkerPlan.BEAT.toMillis();
    for (Slot slot : slots) {
      if (slot.process == null) {
        continue;
      }
      long busyMs = slot.process.busyMs.addAndGet(beatMs);
      long startMs = plan.startTimeout().toMillis();
      long stuckMs = plan.stuckAfter().toMillis();
      if (stopEndsNs != null && (slot.ready == null || System.nanoTime() - stopEndsNs >= 0)) {
        kill(slot, "was stopped");
      } else if (slot.ready == null && busyMs > startMs) {
        kill(slot, "was not ready after " + startMs + " ms: raise startTimeout if it needs more");
      } else if (slot.ready != null && busyMs > stuckMs + GRACE_BEATS * beatMs) {
        kill(slot, "was stuck for " + stuckMs + " ms: raise stuckAfter if a call needs more");
      }
    }
    return this;
  }

  private void kill(Slot slot, String why) {
    if (slot.killedFor == null) {
      slot.killedFor = why;
      requireNonNull(slot.process).kill();
    }
  }

  private Behavior<Object> stop(Duration timeout) {
    long endsNs = System.nanoTime() + timeout.toNanos();
    if (stopEndsNs == null) {
      shared.client.close();
      // Only then, or a worker that drains would refuse the calls that are on their way to it.
      var unused = shared.client.whenClosed().thenRun(terminateAll());
    }
    if (stopEndsNs == null || endsNs - stopEndsNs < 0) {
      stopEndsNs = endsNs;
    }
    onTick();
    return stopIfAllExited();
  }

  private Runnable terminateAll() {
    List<WorkerProcess.Ready> all = ready().toList();
    return () -> all.forEach(each -> each.process().terminate(each.pid()));
  }

  private Behavior<Object> stopIfAllExited() {
    return slots.stream().allMatch(slot -> slot.process == null) ? Behaviors.stopped() : this;
  }

  private Behavior<Object> onStopped() {
    ticks.cancel();
    shared.client.close();
    slots.stream().filter(slot -> slot.process != null).forEach(slot -> kill(slot, "was stopped"));
    shared.pids.set(List.of());
    shared.ready.completeExceptionally(
        failure != null ? failure : new IOException("the workers were stopped as they started"));
    shared.stopped.complete(null);
    return this;
  }

  private Stream<WorkerProcess.Ready> ready() {
    return slots.stream().map(slot -> slot.ready).filter(Objects::nonNull);
  }

  private void publish() {
    shared.pids.set(ready().map(WorkerProcess.Ready::pid).toList());
    shared.client.setReplicas(ready().map(WorkerProcess.Ready::endpoint).toList());
  }
}
