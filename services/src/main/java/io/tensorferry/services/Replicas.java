package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.Endpoint;
import java.net.InetAddress;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;

/** Where a {@link ServiceClient} finds its replicas. Immutable. */
public final class Replicas {
  final List<Endpoint> initial;
  final @Nullable Callable<? extends Collection<Endpoint>> source;

  /** The name that their certificates have, if it is not what is dialled. */
  final @Nullable String host;

  private Replicas(
      List<Endpoint> initial,
      @Nullable Callable<? extends Collection<Endpoint>> source,
      @Nullable String host) {
    this.initial = initial;
    this.source = source;
    this.host = host;
  }

  /** These, until {@link ServiceClient#setReplicas} names others. */
  public static Replicas of(Endpoint... endpoints) {
    return of(List.of(endpoints));
  }

  /** Like {@link #of(Endpoint...)}. */
  public static Replicas of(Collection<Endpoint> endpoints) {
    return new Replicas(List.copyOf(endpoints), null, null);
  }

  /**
   * Every address of a host name, as that changes. The JVM's {@code networkaddress.cache.ttl} says
   * how soon a change is seen. With TLS, a replica's certificate must have the name.
   */
  public static Replicas dns(Endpoint name) {
    return new Replicas(
        List.of(),
        () ->
            Arrays.stream(InetAddress.getAllByName(name.host()))
                .map(address -> Endpoint.of(address.getHostAddress(), name.port()))
                .toList(),
        name.host());
  }

  /**
   * Whatever {@code source} lists, such as {@code () -> cluster.endpoints("model", 7421)} for a
   * cluster role. It is called about every second, on a thread that may block. If it throws, the
   * last list stands.
   */
  public static Replicas from(Callable<? extends Collection<Endpoint>> source) {
    return new Replicas(List.of(), requireNonNull(source, "source"), null);
  }
}
