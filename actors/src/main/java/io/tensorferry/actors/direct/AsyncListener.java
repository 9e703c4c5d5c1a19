package io.tensorferry.actors.direct;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.Tensorferry;
import java.io.IOException;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

/**
 * A {@link Listener} that answers with stages. Whoever binds it closes it, and owns each channel
 * that it accepts. Safe on any thread; no method blocks, and no stage completes on an event loop.
 */
public final class AsyncListener implements AutoCloseable {
  private final ActorSystem<?> system;
  private final Listener listener;
  private final Inbox<ConnectionRequest> requests;

  private AsyncListener(
      ActorSystem<?> system, Listener listener, Inbox<ConnectionRequest> requests) {
    this.system = system;
    this.listener = listener;
    this.requests = requests;
  }

  /** Listens with the default settings. */
  public static CompletionStage<AsyncListener> listen(ActorSystem<?> system, Endpoint endpoint) {
    return listen(system, endpoint, Tensorferry.get(system).settings());
  }

  /**
   * Binds a port. The result fails with an {@link IOException} if that cannot be done.
   *
   * @throws IllegalStateException if the actor system has terminated
   */
  public static CompletionStage<AsyncListener> listen(
      ActorSystem<?> system, Endpoint endpoint, ChannelSettings settings) {
    requireNonNull(endpoint, "endpoint");
    requireNonNull(settings, "settings");
    Tensorferry ferry = Tensorferry.get(system);
    Inbox<ConnectionRequest> requests =
        new Inbox<>(
            system.settings().config().getInt("tensorferry.max-pending-connections"),
            request -> request.reject("the listener's owner did not take the request"));
    ActorRef<Object> gatekeeper =
        Bridge.spawn(system, request -> requests.add((ConnectionRequest) request), requests::close);
    CompletionStage<Listener> bound =
        ferry.listenForRequests(endpoint, gatekeeper.narrow(), settings);
    var unused =
        bound
            .thenCompose(Listener::whenClosed)
            .whenComplete(
                (closed, failure) -> {
                  gatekeeper.tell(Bridge.Stop.INSTANCE);
                  requests.close();
                });
    return bound.thenApply(listener -> new AsyncListener(system, listener, requests));
  }

  /** The bound address, with the real port if 0 was asked for. */
  public Endpoint endpoint() {
    return listener.endpoint();
  }

  /**
   * The next peer that wants a channel, or empty once the listener is closed. Answer it with {@link
   * #accept} or {@link ConnectionRequest#reject}. Cancelling this very future, or its {@code
   * orTimeout}, leaves the request for the next call.
   */
  public CompletableFuture<Optional<ConnectionRequest>> nextRequest() {
    return requests.take();
  }

  /**
   * Accepts a peer with the listener's settings. The result is as for {@link AsyncChannel#connect}:
   * a failure concerns that peer alone.
   *
   * @throws IllegalStateException if the request is answered already
   */
  public CompletableFuture<AsyncChannel> accept(ConnectionRequest request) {
    return AsyncChannel.open(system, request::accept);
  }

  /** Like {@link #accept(ConnectionRequest)}, with settings for this channel. */
  public CompletableFuture<AsyncChannel> accept(
      ConnectionRequest request, ChannelSettings settings) {
    return AsyncChannel.open(system, events -> request.accept(events, settings));
  }

  /** Completes once the port is free again. */
  public CompletionStage<Void> whenClosed() {
    return listener.whenClosed();
  }

  /**
   * Stops listening and rejects the peers that wait, without waiting. Open channels go on, and a
   * request that was taken can still be answered.
   */
  @Override
  public void close() {
    listener.close();
    requests.close();
  }

  @Override
  public String toString() {
    return "AsyncListener(" + endpoint() + ")";
  }
}
