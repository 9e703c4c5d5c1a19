package io.tensorferry.cluster.internal.members;

import static java.util.Objects.requireNonNull;

import akka.actor.Address;
import akka.actor.Cancellable;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.SupervisorStrategy;
import akka.actor.typed.javadsl.Behaviors;
import akka.cluster.typed.Cluster;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.Tensorferry;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.HexFormat;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/** What the parts of one member's extension share. Safe on any thread. */
public final class LocalMember {
  /** How often work starts again on a channel that closed in good order, as an idle one does. */
  public static final int REOPENINGS = 3;

  /** Long enough for the manager to hear of that close. */
  public static final Duration REOPENING_DELAY = Duration.ofMillis(100);

  private static final SecureRandom RANDOM = new SecureRandom();

  public final ActorSystem<?> system;
  public final Executor executor;
  public final Cluster cluster;
  public final Address self;
  public final ClusterSettings settings;
  public final Tensorferry ferry;
  public final FailureKind.Exceptions exceptions;
  public final CompletableFuture<Endpoint> listening = new CompletableFuture<>();

  private final Set<CompletableFuture<?>> unanswered = ConcurrentHashMap.newKeySet();
  private final ActorRef<Object> manager;
  private volatile boolean terminated;

  public LocalMember(ActorSystem<?> system, FailureKind.Exceptions exceptions) {
    ClusterSettings.checkProvider(system.settings().config());
    this.system = system;
    this.exceptions = exceptions;
    executor = system.executionContext();
    cluster = Cluster.get(system);
    self = system.address();
    settings = new ClusterSettings(system.settings().config(), self);
    ferry = Tensorferry.get(system);
    manager = spawn(MemberChannelManager.create(this), MemberChannelManager.NAME);
    var unused =
        ferry.listenForRequests(settings.bind, manager.narrow()).whenComplete(this::onListening);
    onTermination(
        () -> {
          terminated = true;
          unanswered.forEach(this::abandon);
        });
  }

  /** 128 bits that nobody can guess, in hexadecimal. */
  public static String randomId() {
    byte[] bits = new byte[16];
    RANDOM.nextBytes(bits);
    return HexFormat.of().formatHex(bits);
  }

  public static Throwable cause(Throwable failure) {
    return failure instanceof CompletionException ? requireNonNull(failure.getCause()) : failure;
  }

  /** A local actor's path has no host, and means this member. */
  public Address resolve(Address member) {
    return member.hasLocalScope() && member.system().equals(self.system()) ? self : member;
  }

  public void serve(String name, ActorRef<Channel.Event> handler, ChannelSettings channelSettings) {
    manager.tell(new MemberChannelManager.Service(name, handler, channelSettings));
  }

  /** Completes in the manager, so its callbacks must be quick. */
  public CompletableFuture<ActorRef<Channel.Command>> open(String name, Address member) {
    CompletableFuture<ActorRef<Channel.Command>> channel = newResult();
    manager.tell(
        new MemberChannelManager.Open(new MemberChannelState.Key(name, resolve(member)), channel));
    return channel;
  }

  /** A future that fails if the actor system terminates first. */
  @SuppressWarnings("CollectionUndefinedEquality") // A future is equal only to itself.
  public <T> CompletableFuture<T> newResult() {
    CompletableFuture<T> result = new CompletableFuture<>();
    unanswered.add(result);
    var unused = result.whenComplete((value, failure) -> unanswered.remove(result));
    if (terminated) {
      abandon(result);
    }
    return result;
  }

  /** The same result, for users' callbacks, which must not run in our actors. */
  public <T> CompletionStage<T> publish(CompletableFuture<T> inner) {
    return publish(inner, () -> {});
  }

  /** The same, and runs {@code afterCallbacks} once those that were waiting have run. */
  public <T> CompletionStage<T> publish(CompletableFuture<T> inner, Runnable afterCallbacks) {
    CompletableFuture<T> outer = newResult();
    var unused =
        inner.whenCompleteAsync(
            (value, failure) -> {
              if (failure == null) {
                outer.complete(value);
              } else {
                outer.completeExceptionally(cause(failure));
              }
              afterCallbacks.run();
            },
            executor);
    return outer.minimalCompletionStage();
  }

  /** Runs a task on the default dispatcher after a delay, or now if the scheduler has stopped. */
  public Cancellable after(Duration delay, Runnable task) {
    try {
      return system.scheduler().scheduleOnce(delay, task, system.executionContext());
    } catch (IllegalStateException e) {
      task.run();
      return Cancellable.alreadyCancelled();
    }
  }

  /** The actor logs a failure and goes on, since all of this member's other work depends on it. */
  public <T> ActorRef<T> spawn(Behavior<T> behavior, String name) {
    return system.systemActorOf(
        Behaviors.supervise(behavior).onFailure(SupervisorStrategy.resume()), name, Props.empty());
  }

  public void onTermination(Runnable task) {
    system.classicSystem().registerOnTermination(task);
  }

  private void onListening(Listener listener, @Nullable Throwable failure) {
    if (failure == null) {
      listening.complete(settings.advertised(listener.endpoint()));
    } else {
      listening.completeExceptionally(
          exceptions.create(
              FailureKind.UNREACHABLE,
              self
                  + " cannot listen where tensorferry.cluster.hostname and port say: "
                  + cause(failure).getMessage()));
    }
  }

  private void abandon(CompletableFuture<?> result) {
    result.completeExceptionally(
        exceptions.create(FailureKind.UNREACHABLE, "this actor system has terminated"));
  }
}
