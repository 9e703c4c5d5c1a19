package io.tensorferry.cluster;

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
import io.tensorferry.cluster.TensorClusterException.Kind;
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
final class Node {
  /** How often work starts again on a channel that closed in good order, as an idle one does. */
  static final int REOPENINGS = 3;

  /** Long enough for the switchboard to hear of that close. */
  static final Duration REOPENING_DELAY = Duration.ofMillis(100);

  private static final SecureRandom RANDOM = new SecureRandom();

  final ActorSystem<?> system;
  final Executor executor;
  final Cluster cluster;
  final Address self;
  final ClusterSettings settings;
  final Tensorferry ferry;
  final CompletableFuture<Endpoint> listening = new CompletableFuture<>();

  private final Set<CompletableFuture<?>> unanswered = ConcurrentHashMap.newKeySet();
  private final ActorRef<Object> switchboard;
  private volatile boolean terminated;

  Node(ActorSystem<?> system) {
    ClusterSettings.checkProvider(system.settings().config());
    this.system = system;
    executor = system.executionContext();
    cluster = Cluster.get(system);
    self = system.address();
    settings = new ClusterSettings(system.settings().config(), self);
    ferry = Tensorferry.get(system);
    switchboard = spawn(Switchboard.create(this), Switchboard.NAME);
    var unused =
        ferry
            .listenForRequests(settings.bind, switchboard.narrow())
            .whenComplete(this::onListening);
    onTermination(
        () -> {
          terminated = true;
          unanswered.forEach(Node::abandon);
        });
  }

  /** 128 bits that nobody can guess, in hexadecimal. */
  static String randomId() {
    byte[] bits = new byte[16];
    RANDOM.nextBytes(bits);
    return HexFormat.of().formatHex(bits);
  }

  static Throwable cause(Throwable failure) {
    return failure instanceof CompletionException ? requireNonNull(failure.getCause()) : failure;
  }

  /** A local actor's path has no host, and means this member. */
  Address resolve(Address member) {
    return member.hasLocalScope() && member.system().equals(self.system()) ? self : member;
  }

  void serve(String name, ActorRef<Channel.Event> handler, ChannelSettings channelSettings) {
    switchboard.tell(new Switchboard.Service(name, handler, channelSettings));
  }

  /** Completes in the switchboard, so its callbacks must be quick. */
  CompletableFuture<ActorRef<Channel.Command>> open(String name, Address member) {
    CompletableFuture<ActorRef<Channel.Command>> channel = newResult();
    switchboard.tell(new Switchboard.Open(new Line.Key(name, resolve(member)), channel));
    return channel;
  }

  /** A future that fails if the actor system terminates first. */
  @SuppressWarnings("CollectionUndefinedEquality") // A future is equal only to itself.
  <T> CompletableFuture<T> newResult() {
    CompletableFuture<T> result = new CompletableFuture<>();
    unanswered.add(result);
    var unused = result.whenComplete((value, failure) -> unanswered.remove(result));
    if (terminated) {
      abandon(result);
    }
    return result;
  }

  /** The same result, for users' callbacks, which must not run in our actors. */
  <T> CompletionStage<T> publish(CompletableFuture<T> inner) {
    CompletableFuture<T> outer = newResult();
    var unused =
        inner.whenCompleteAsync(
            (value, failure) -> {
              if (failure == null) {
                outer.complete(value);
              } else {
                outer.completeExceptionally(cause(failure));
              }
            },
            executor);
    return outer.minimalCompletionStage();
  }

  /** Runs a task on the default dispatcher after a delay, or now if the scheduler has stopped. */
  Cancellable after(Duration delay, Runnable task) {
    try {
      return system.scheduler().scheduleOnce(delay, task, system.executionContext());
    } catch (IllegalStateException e) {
      task.run();
      return Cancellable.alreadyCancelled();
    }
  }

  /** The actor logs a failure and goes on, since all of this member's other work depends on it. */
  <T> ActorRef<T> spawn(Behavior<T> behavior, String name) {
    return system.systemActorOf(
        Behaviors.supervise(behavior).onFailure(SupervisorStrategy.resume()), name, Props.empty());
  }

  void onTermination(Runnable task) {
    system.classicSystem().registerOnTermination(task);
  }

  private void onListening(Listener listener, @Nullable Throwable failure) {
    if (failure == null) {
      listening.complete(settings.advertised(listener.endpoint()));
    } else {
      listening.completeExceptionally(
          new TensorClusterException(
              Kind.UNREACHABLE,
              self
                  + " cannot listen where tensorferry.cluster.hostname and port say: "
                  + cause(failure).getMessage()));
    }
  }

  private static void abandon(CompletableFuture<?> result) {
    result.completeExceptionally(
        new TensorClusterException(Kind.UNREACHABLE, "this actor system has terminated"));
  }
}
