package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.services.internal.client.Call;
import io.tensorferry.services.internal.client.Pace;
import io.tensorferry.services.internal.client.Router;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;

/**
 * Calls a service's replicas. Each call goes to the one with the fewest open calls, and to another
 * if it certainly did not run there. Safe on any thread; only {@link #callAndWait} blocks.
 *
 * <pre>{@code
 * ServiceClient client = ServiceClient.create(system, Replicas.dns(Endpoint.parse("model:7421")));
 * CompletableFuture<TensorMessage> reply = client.idempotent().call(request, Duration.ofSeconds(1));
 * }</pre>
 */
public final class ServiceClient implements AutoCloseable {
  private static final Duration MAX_TIMEOUT = Duration.ofDays(24);

  final Router router;

  private final ActorSystem<?> system;
  private final Replicas replicas;
  private final String method;
  private final Pace pace;
  private final boolean idempotent;

  private ServiceClient(
      ActorSystem<?> system, Router router, Replicas replicas, String method, boolean idempotent) {
    this.system = system;
    this.router = router;
    this.replicas = replicas;
    this.method = method;
    this.idempotent = idempotent;
    pace = router.paceOf(method);
  }

  /** With the default settings. See {@link #create(ActorSystem, Replicas, ChannelSettings)}. */
  public static ServiceClient create(ActorSystem<?> system, Replicas replicas) {
    return create(system, replicas, Tensorferry.get(system).settings());
  }

  /**
   * A client that starts to connect, and takes calls at once. It lives until it is closed or the
   * actor system terminates. Replies are received into the pool, whatever the settings' mode.
   *
   * @throws IllegalStateException if the actor system has terminated
   */
  public static ServiceClient create(
      ActorSystem<?> system, Replicas replicas, ChannelSettings settings) {
    Map<String, String> hello = new LinkedHashMap<>(settings.metadata());
    hello.put(ServiceKeys.SERVICE, "");
    ChannelSettings own = settings.withMetadata(hello).withReceiveMode(ReceiveMode.POOL);
    own = replicas.host == null ? own : own.forAddressesOf(replicas.host);
    return new ServiceClient(system, ClientActor.spawn(system, replicas, own), replicas, "", false);
  }

  /** The same client, with the same connections, for calls of that method. */
  public ServiceClient method(String name) {
    return new ServiceClient(system, router, replicas, requireNonNull(name, "name"), idempotent);
  }

  /**
   * The same client, with the same connections, for calls that are safe to run more than once. Such
   * a call also goes to another replica if its own dies, freezes or fails it. On one host its
   * request is therefore copied, unless it is {@linkplain TensorMessage#seal sealed}.
   */
  public ServiceClient idempotent() {
    return new ServiceClient(system, router, replicas, method, true);
  }

  /**
   * Gives a request away. The result is the reply, which the caller then owns, or else a {@link
   * TimeoutException} or a {@link RequestFailedException}. The timeout covers the wait for a
   * replica and every retry. Cancelling this very future cancels the request at its replica.
   *
   * <p>The result completes on the default dispatcher, where a callback that blocks holds up this
   * client.
   *
   * @throws IllegalArgumentException unless the timeout is above 0 and at most 24 days
   * @throws IllegalStateException if the request or one of its tensors is closed
   */
  public CompletableFuture<TensorMessage> call(TensorMessage request, Duration timeout) {
    if (timeout.isNegative() || timeout.isZero() || timeout.compareTo(MAX_TIMEOUT) > 0) {
      throw new IllegalArgumentException(
          timeout + " is out of range: give a time above 0 and of at most 24 days");
    }
    return Call.start(router, pace, takeOver(request), timeout.toNanos(), idempotent);
  }

  /**
   * Like {@link #call(TensorMessage, Duration)}, for an actor. {@code replyTo} gets one result with
   * {@code token}. Unlike a piped future's, this reply is closed at once if the actor has stopped.
   */
  public void call(
      TensorMessage request, Duration timeout, ActorRef<? super CallResult> replyTo, Object token) {
    requireNonNull(replyTo, "replyTo");
    requireNonNull(token, "token");
    CallResult.CLOSER.apply(system);
    var unused =
        call(request, timeout)
            .whenComplete((reply, failure) -> replyTo.tell(new CallResult(token, reply, failure)));
  }

  /**
   * Like {@link #call(TensorMessage, Duration)}, for a thread that may block: not an actor's, nor a
   * callback's. An interrupt cancels the call, or only sets the flag if that comes too late.
   */
  public TensorMessage callAndWait(TensorMessage request, Duration timeout)
      throws RequestFailedException, TimeoutException, InterruptedException {
    CompletableFuture<TensorMessage> result = call(request, timeout);
    try {
      return result.get();
    } catch (InterruptedException e) {
      if (result.cancel(false) || result.isCompletedExceptionally()) {
        throw e;
      }
      Thread.currentThread().interrupt();
      return result.join();
    } catch (ExecutionException e) {
      // It was made for this caller alone, on a thread whose stack says nothing.
      return new CallResult(this, null, requireNonNull(e.getCause()).fillInStackTrace()).reply();
    }
  }

  /**
   * Replaces the list. A replica that is left out gets no more calls, and finishes those it has.
   *
   * @throws IllegalStateException unless the client was made with {@link Replicas#of}
   */
  public void setReplicas(Collection<Endpoint> endpoints) {
    if (replicas.source != null) {
      throw new IllegalStateException(
          "this client reads its list from a source: create it with Replicas.of to set the list");
    }
    router.setReplicas(new LinkedHashSet<>(List.copyOf(endpoints)));
  }

  /** The replicas that are connected now, and are neither draining nor set aside. */
  public List<Endpoint> availableReplicas() {
    return router.available();
  }

  /** Completes with the first connection, or fails if the client is closed before that. */
  public CompletionStage<Void> whenReady() {
    return router.ready.minimalCompletionStage();
  }

  /**
   * Takes no more calls, also through {@link #method} and {@link #idempotent}, and fails those that
   * wait for a replica. Calls that have one are finished. It does not wait.
   */
  @Override
  public void close() {
    router.close();
  }

  /** Completes once the client is closed and its channels have ended. */
  public CompletionStage<Void> whenClosed() {
    return router.ended.minimalCompletionStage();
  }

  /** The same memory under this client's method, whichever a request that is passed on had. */
  private TensorMessage takeOver(TensorMessage request) {
    if (method.isEmpty() && !request.metadata().containsKey(ServiceKeys.METHOD)) {
      TensorMessage own = request.share();
      request.close();
      return own;
    }
    TensorMessage.Builder named = TensorMessage.builder();
    for (Map.Entry<String, String> entry : request.metadata().entrySet()) {
      if (!entry.getKey().equals(ServiceKeys.METHOD)) {
        named.metadata(entry.getKey(), entry.getValue());
      }
    }
    if (!method.isEmpty()) {
      named.metadata(ServiceKeys.METHOD, method);
    }
    request.tensors().forEach(named::add);
    // Never closed itself: it only lends the request's handles their new metadata.
    TensorMessage own = named.build().share();
    request.close();
    return own;
  }
}
