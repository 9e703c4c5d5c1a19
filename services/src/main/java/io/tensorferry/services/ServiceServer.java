package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import akka.actor.CoordinatedShutdown;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Props;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Tensorferry;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;

/**
 * Answers requests with {@linkplain ServiceMethod methods}, for a {@link ServiceClient} or a plain
 * {@code ask}. It limits what runs at once, queues fairly between channels, refuses overload at
 * once, and drains when the actor system shuts down. Safe on any thread; only {@link #close}
 * blocks.
 *
 * <pre>{@code
 * ServiceServer server = ServiceServer.builder(system)
 *     .method(ServiceMethod.blocking(model::predict).batched(32, Duration.ofMillis(2)))
 *     .listen(Endpoint.parse("127.0.0.1:7421"))
 *     .join();
 * }</pre>
 */
public final class ServiceServer implements AutoCloseable {
  private static final AtomicLong NAMES = new AtomicLong();

  final ServerState state;

  private final ActorRef<Object> actor;
  private final Listener listener;
  private final CompletableFuture<Void> closed;

  private ServiceServer(ServerState state, ActorRef<Object> actor, Listener listener) {
    this.state = state;
    this.actor = actor;
    this.listener = listener;
    closed = state.stopped.thenCompose(stopped -> listener.whenClosed());
  }

  /** Blocking code takes the system from its {@code BlockingTensorferry}. */
  public static Builder builder(ActorSystem<?> system) {
    return new Builder(system);
  }

  /** The bound address, with the real port if 0 was asked for. */
  public Endpoint endpoint() {
    return listener.endpoint();
  }

  /**
   * Whether it should be sent calls: it does not drain, its methods' actors run, and {@link
   * Builder#readyWhen} agrees.
   */
  public boolean isReady() {
    return !state.draining
        && state.routes.values().stream().noneMatch(route -> route.actorStopped)
        && state.isWilling();
  }

  /**
   * Stops listening, tells clients to call elsewhere, and answers what they have sent. After {@code
   * timeout} it refuses what is still queued, interrupts what still blocks, and closes the
   * channels. A later call can only shorten that time.
   *
   * @return {@link #whenClosed}
   */
  public CompletableFuture<Void> drain(Duration timeout) {
    Durations.checked("the timeout", timeout);
    state.draining = true;
    listener.close();
    actor.tell(new ServerActor.Drain(timeout));
    return whenClosed();
  }

  /** Completes when it has drained and its port is free. */
  public CompletableFuture<Void> whenClosed() {
    return closed.copy();
  }

  /** {@linkplain #drain Drains} for up to 30 s, and waits for that. Not for an actor or handler. */
  @Override
  public void close() {
    drain(Shutdown.CLOSE_TIMEOUT).join();
  }

  @Override
  public String toString() {
    return "ServiceServer(" + endpoint() + ")";
  }

  private ServiceServer drainOnShutdown(ActorSystem<?> system) {
    Shutdown.register(
        system,
        CoordinatedShutdown.PhaseServiceUnbind(),
        CoordinatedShutdown.PhaseServiceRequestsDone(),
        this::drain,
        closed);
    return this;
  }

  /** Collects a server's methods and limits, on one thread. */
  public static final class Builder {
    private final ActorSystem<?> system;
    private final Map<String, ServiceMethod> methods = new LinkedHashMap<>();
    private ChannelSettings settings;
    private int concurrency = 1;
    private int maxQueued = 1024;
    private BooleanSupplier readiness = () -> true;
    private Duration abandonAfter = Duration.ofSeconds(10);

    private Builder(ActorSystem<?> system) {
      this.system = system;
      settings = Tensorferry.get(system).settings();
    }

    /** The method for requests that name none. */
    public Builder method(ServiceMethod method) {
      return method("", method);
    }

    /** A method by name. All methods share the concurrency and the queue. */
    public Builder method(String name, ServiceMethod method) {
      requireNonNull(method, "method");
      if (methods.putIfAbsent(requireNonNull(name, "name"), method) != null) {
        throw new IllegalArgumentException(
            new Route(name, method) + " is there already: give each method a name of its own");
      }
      return this;
    }

    /** The calls or batches that may run at once. The default, 1, suits any model. */
    public Builder concurrency(int calls) {
      if (calls < 1) {
        throw new IllegalArgumentException("concurrency must be at least 1, not " + calls);
      }
      concurrency = calls;
      return this;
    }

    /**
     * The requests that may wait, 1,024 by default. One more has the newest of the channel with the
     * most refused as {@link Code#OVERLOADED}.
     */
    public Builder maxQueued(int requests) {
      if (requests < 0) {
        throw new IllegalArgumentException("maxQueued must be at least 0, not " + requests);
      }
      maxQueued = requests;
      return this;
    }

    /**
     * Refuses requests as {@link Code#UNAVAILABLE} while {@code check} is false, such as until a
     * model has loaded. It is asked for each request, so it must be quick.
     */
    public Builder readyWhen(BooleanSupplier check) {
      readiness = requireNonNull(check, "check");
      return this;
    }

    /**
     * How long a stage or an actor may leave a call unanswered once nobody waits for it, 10 s by
     * default. After that the call no longer counts as running.
     */
    public Builder abandonAfter(Duration time) {
      abandonAfter = Durations.checked("abandonAfter", time);
      return this;
    }

    /** The settings of its channels, such as a secret. Requests always arrive in the pool. */
    public Builder settings(ChannelSettings channelSettings) {
      settings = requireNonNull(channelSettings, "settings");
      return this;
    }

    /**
     * Starts a server. The result fails as that of {@link Tensorferry#listen} does.
     *
     * @throws IllegalStateException if there is no method
     */
    public CompletableFuture<ServiceServer> listen(Endpoint endpoint) {
      requireNonNull(endpoint, "endpoint");
      if (methods.isEmpty()) {
        throw new IllegalStateException("the server has no method: add one with method(...)");
      }
      String name = "tensorferry-server-" + NAMES.incrementAndGet();
      Runner runner = new Runner(system, name, concurrency, maxQueued);
      ServerState state = new ServerState(methods, runner, readiness, abandonAfter);
      ActorRef<Object> actor = system.systemActorOf(ServerActor.create(state), name, Props.empty());
      CompletableFuture<ServiceServer> started = new CompletableFuture<>();
      var unused =
          Tensorferry.get(system)
              .listen(endpoint, actor.narrow(), settings.withReceiveMode(ReceiveMode.POOL))
              .thenApply(bound -> new ServiceServer(state, actor, bound).drainOnShutdown(system))
              .whenComplete(
                  (server, failure) -> {
                    if (failure != null) {
                      started.completeExceptionally(failure);
                    }
                    // Also if the caller has cancelled, since nobody could then close the server.
                    if (failure != null || !started.complete(server)) {
                      actor.tell(new ServerActor.Drain(Duration.ZERO));
                    }
                  });
      return started;
    }
  }
}
