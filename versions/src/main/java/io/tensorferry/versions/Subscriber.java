package io.tensorferry.versions;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.Endpoint;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Follows one model of a {@link Publisher}, through restarts of the publisher, and switches to each
 * version only when it is whole. Whoever starts it closes it. Safe on any thread.
 */
public final class Subscriber implements AutoCloseable {
  private final Subscription subscription;
  private final Thread thread;

  Subscriber(Subscription subscription) {
    this.subscription = subscription;
    thread = Threads.create("subscriber", subscription);
    thread.start();
  }

  /** Follows all of a model, with the default settings. */
  public static Subscriber follow(ActorSystem<?> system, Endpoint publisher, String name) {
    return follow(system, publisher, name, FollowOptions.defaults());
  }

  /** Returns at once. Neither the publisher nor the model need exist yet. */
  public static Subscriber follow(
      ActorSystem<?> system, Endpoint publisher, String name, FollowOptions options) {
    requireNonNull(publisher, "publisher");
    return new Subscriber(new Subscription(system, () -> publisher, name, options, null));
  }

  /**
   * A new handle to the version in use, which the caller closes. Take one for each request. It is
   * empty before the first version and after {@link #close}.
   */
  public Optional<Version> latest() {
    return subscription.current.latest();
  }

  /**
   * A new handle to the version in use, once there is one other than {@code seen}, which may be
   * closed or null. The caller closes the result. Cancelling this very future gives up.
   *
   * <p>It fails if the subscriber is closed, or if the publisher refuses the selection. In that
   * case the subscriber keeps its version and goes on asking.
   */
  public CompletableFuture<Version> next(@Nullable Version seen) {
    return subscription.current.next(seen);
  }

  /** Why the last attempt to follow failed. It is empty again within seconds of a recovery. */
  public Optional<String> problem() {
    return Optional.ofNullable(subscription.problem);
  }

  /** The bytes received so far, apart from the versions shared with a process on this host. */
  public long bytesReceived() {
    return subscription.bytesReceived.sum();
  }

  /** Stops following and relaying. Open {@link Version}s stay valid. */
  @Override
  public void close() {
    thread.interrupt();
    Threads.join(thread);
  }
}
