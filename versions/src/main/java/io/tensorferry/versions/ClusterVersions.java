package io.tensorferry.versions;

import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cluster.TensorCluster;
import java.util.Comparator;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/**
 * Versions in an Akka Cluster: subscribers find the publisher by its role, and the cluster's
 * broadcast carries each version between hosts. Needs {@code tensorferry-cluster}.
 */
public final class ClusterVersions {
  private ClusterVersions() {}

  /** Listens with the default settings. */
  public static CompletableFuture<Publisher> listen(ActorSystem<?> system, Endpoint endpoint) {
    return listen(system, endpoint, Tensorferry.get(system).settings(), Publisher.DEFAULT_KEEP);
  }

  /**
   * Starts a publisher that broadcasts to members, and serves any other subscriber as {@link
   * Publisher#listen(ActorSystem, Endpoint, ChannelSettings, int)} does.
   */
  public static CompletableFuture<Publisher> listen(
      ActorSystem<?> system, Endpoint endpoint, ChannelSettings settings, int keep) {
    return Publisher.listen(system, endpoint, settings, keep, new ClusterMembers(system));
  }

  /**
   * Follows the publisher at that port of the member with that role, and looks again whenever the
   * channel ends. Give the role to one member at a time.
   */
  public static Subscriber follow(
      ActorSystem<?> system, String role, int port, String name, FollowOptions options) {
    Wire.check(port > 0 && port <= Follower.MAX_PORT, "a publisher cannot have port %s", port);
    TensorCluster cluster = TensorCluster.get(system);
    Supplier<Endpoint> publisher =
        () ->
            cluster.endpoints(role, port).stream()
                .min(Comparator.comparing(Endpoint::host))
                .orElseThrow(() -> Wire.invalid("no member with the role %s is up", role));
    return new Subscriber(
        new Subscription(system, publisher, name, options, new ClusterMembers(system)));
  }
}
