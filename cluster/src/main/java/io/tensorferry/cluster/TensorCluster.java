package io.tensorferry.cluster;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toUnmodifiableSet;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Extension;
import akka.actor.typed.ExtensionId;
import akka.cluster.Member;
import akka.cluster.MemberStatus;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.cluster.internal.broadcast.Broadcasts;
import io.tensorferry.cluster.internal.fetch.Fetcher;
import io.tensorferry.cluster.internal.fetch.LeasedMessage;
import io.tensorferry.cluster.internal.fetch.Leases;
import io.tensorferry.cluster.internal.fetch.Rows;
import io.tensorferry.cluster.internal.members.LocalMember;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Collection;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.stream.StreamSupport;

/**
 * The Akka extension that moves tensors between cluster members. Get it on every member at
 * start-up, which opens that member's listener. Safe on any thread; no method blocks. Stages
 * complete on the default dispatcher, and fail with a {@link TensorClusterException}.
 *
 * <pre>{@code
 * TensorRef ref = TensorCluster.get(system).lease(message, Duration.ofMinutes(1)).ref();
 * // Put ref in any actor message. On any member:
 * TensorCluster.get(system).fetch(ref, Duration.ofSeconds(10)).thenAccept(this::use);
 * }</pre>
 */
public final class TensorCluster implements Extension {
  private static final ExtensionId<TensorCluster> ID =
      new ExtensionId<>() {
        @Override
        public TensorCluster createExtension(ActorSystem<?> system) {
          return new TensorCluster(system);
        }
      };

  private final LocalMember local;
  private final Leases leases;
  private final Fetcher fetcher;
  private final Broadcasts broadcasts;

  private TensorCluster(ActorSystem<?> system) {
    local = new LocalMember(system, TensorClusterException::new);
    leases = new Leases(local);
    fetcher = new Fetcher(local, leases);
    broadcasts = new Broadcasts(local);
  }

  /**
   * The system's extension, which starts on the first call.
   *
   * @throws IllegalArgumentException if the system is not set up for Akka Cluster, or a setting
   *     under {@code tensorferry} is bad
   */
  public static TensorCluster get(ActorSystem<?> system) {
    return ID.apply(system);
  }

  /** What this member advertises, once it listens; or why it cannot. Nothing need wait for it. */
  public CompletionStage<Endpoint> listening() {
    return local.publish(local.listening);
  }

  /** The members with that role which are up, as this member sees the cluster now. */
  public Set<Address> members(String role) {
    return StreamSupport.stream(local.cluster.state().getMembers().spliterator(), false)
        .filter(member -> member.hasRole(role) && member.status().equals(MemberStatus.up()))
        .map(Member::address)
        .collect(toUnmodifiableSet());
  }

  /** That port on the host of each of those {@link #members}, such as for a service's client. */
  public Set<Endpoint> endpoints(String role, int port) {
    return members(role).stream()
        .flatMap(member -> member.getHost().stream())
        // An address has an IPv6 host in brackets.
        .map(host -> Endpoint.of(host.replace("[", "").replace("]", ""), port))
        .collect(toUnmodifiableSet());
  }

  /** Like {@link #channels(String, ActorRef, ChannelSettings)}, with the default settings. */
  public MemberChannels channels(String name, ActorRef<Channel.Event> handler) {
    return channels(name, handler, local.ferry.settings());
  }

  /**
   * Has {@code handler} take the events of this member's channels of that name, whichever end asks
   * for them, until it stops. Each member that is to take part makes this call. Another handler for
   * the name takes over, and the earlier one's channels close.
   *
   * @param settings for this end; the hello's metadata is the cluster's own, and a secret or TLS
   *     must be that of the configuration, since all names share one listener
   * @throws IllegalArgumentException unless the name is 1 to 128 letters, digits and {@code ._-}
   */
  public MemberChannels channels(
      String name, ActorRef<Channel.Event> handler, ChannelSettings settings) {
    local.serve(
        checkName(name), requireNonNull(handler, "handler"), requireNonNull(settings, "settings"));
    return new MemberChannels(local, name);
  }

  /**
   * Takes a message over, and lets any member fetch it by the lease's {@link TensorLease#ref}. This
   * call closes the caller's handles, unless it throws. Do not write to the memory through others.
   *
   * @throws IllegalArgumentException unless the duration is above 0 and at most 24 days
   * @throws IllegalStateException if the message or one of its tensors is closed
   */
  public TensorLease lease(TensorMessage message, Duration duration) {
    LeasedMessage leased = leases.open(message, duration);
    return new TensorLease(new TensorRef(local.self, leased.id()), leased);
  }

  /**
   * Copies a leased message from its owner into this member's pool. The caller closes the result.
   * If this very future is cancelled or completed first, a copy that still arrives is closed.
   *
   * <p>A {@linkplain TensorMessage#seal sealed} message on this host is mapped instead, so the
   * result may then be read-only.
   *
   * @throws IllegalArgumentException unless the timeout is above 0 and at most 24 days
   */
  public CompletableFuture<TensorMessage> fetch(TensorRef ref, Duration timeout) {
    return fetcher.fetch(requireNonNull(ref, "ref").owner(), ref.id, null, timeout);
  }

  /**
   * Like {@link #fetch}, for {@code rowCount} rows of one tensor from {@code firstRow}. The result
   * has that one tensor, under its name, and the message's metadata.
   */
  public CompletableFuture<TensorMessage> fetchRows(
      TensorRef ref, String tensor, long firstRow, long rowCount, Duration timeout) {
    Rows rows = new Rows(requireNonNull(tensor, "tensor"), firstRow, rowCount);
    return fetcher.fetch(requireNonNull(ref, "ref").owner(), ref.id, rows, timeout);
  }

  /**
   * Has {@code subscriber} take what is broadcast to this member under that topic, read-only, until
   * it stops or another takes over.
   *
   * @throws IllegalArgumentException unless the topic is 1 to 128 letters, digits and {@code ._-}
   */
  public void subscribe(String topic, ActorRef<Broadcast.Received> subscriber) {
    broadcasts.subscribe(
        checkName(topic),
        requireNonNull(subscriber, "subscriber"),
        (source, message) -> subscriber.tell(Broadcast.Received.of(topic, source, message)));
  }

  /**
   * Sends a message to the topic's subscriber on each of the members, along a chain in which each
   * passes it on while it arrives. The chain goes round a member that fails, and the report names
   * it. The message is lent: the caller may close it at any time, but must not write to its memory
   * before the report. The members of one host share one copy, which on this host is the message
   * itself if it is {@linkplain TensorMessage#seal sealed}.
   *
   * @throws IllegalArgumentException for a bad topic, for names and metadata past the protocol's
   *     limits, or unless the timeout is above 0 and at most 24 days
   * @throws IllegalStateException if the message or one of its tensors is closed
   */
  public CompletionStage<Broadcast.Report> broadcast(
      String topic, TensorMessage message, Collection<Address> members, Duration timeout) {
    return local.publish(
        broadcasts
            .start(checkName(topic), message, members, timeout)
            .thenApply(Broadcast.Report::new));
  }

  private static String checkName(String name) {
    if (!name.matches("[A-Za-z0-9._-]{1,128}")) {
      throw new IllegalArgumentException(
          Text.quote(name) + " cannot be a name: use 1 to 128 letters, digits and ._-");
    }
    return name;
  }
}
