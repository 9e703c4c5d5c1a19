package io.tensorferry.cluster;

import akka.actor.Address;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigException;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.internal.Timeouts;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.MessageLimits;
import io.tensorferry.protocol.internal.MessageLimits.Kind;
import io.tensorferry.tensors.TensorDevice;
import java.time.Duration;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;

/** The settings under {@code tensorferry.cluster}. Every error names its setting. */
final class ClusterSettings {
  private static final String PREFIX = "tensorferry.cluster.";

  /**
   * Fetches and broadcasts share their channels, and a full queue would refuse the sends of all.
   * Those sends only point into memory that a lease or a broadcast holds anyway.
   */
  private static final Config OPEN_QUEUE =
      ConfigFactory.parseMap(
          Map.of(
              "max-queued-sends",
              Integer.MAX_VALUE,
              "max-queued-bytes",
              Long.MAX_VALUE / 2,
              "max-queued-heap",
              Long.MAX_VALUE / 2));

  /** A chain's own messages have other names, shapes and metadata than the user's. */
  private static final Config ANY_LAYOUT =
      ConfigFactory.parseMap(
          Map.of(
              Kind.DESCRIPTOR.setting(), Limits.MAX_DESCRIPTOR_BYTES,
              Kind.TENSORS.setting(), Limits.MAX_TENSORS,
              Kind.METADATA.setting(), Limits.MAX_METADATA_ENTRIES,
              Kind.NAME.setting(), Limits.MAX_NAME_BYTES,
              Kind.RANK.setting(), Limits.MAX_RANK));

  final Endpoint bind;
  final Duration connectTimeout;
  final Duration idleTimeout;
  final long pieceBytes;
  final long budgetBytes;
  final Duration budgetTimeout;

  private final Config config;
  private final Endpoint advertised;

  ClusterSettings(Config config, Address self) {
    this.config = config;
    String arteryHost = self.getHost().orElseThrow();
    advertised = Endpoint.of(host("hostname", arteryHost), port("port"));
    if (advertised.host().matches("[0.:]+")) {
      throw new IllegalArgumentException(
          "bad setting "
              + PREFIX
              + "hostname: other members cannot dial "
              + advertised.host()
              + ", so give this host's address, and put that one in bind-hostname");
    }
    String bindHost =
        Stream.of(PREFIX + "hostname", "akka.remote.artery.bind.hostname")
            .map(config::getString)
            .filter(host -> !host.isEmpty() && !host.startsWith("<"))
            .findFirst()
            .orElse(arteryHost);
    int bindPort = port("bind-port");
    bind =
        Endpoint.of(host("bind-hostname", bindHost), bindPort == 0 ? advertised.port() : bindPort);
    connectTimeout = duration("connect-timeout");
    idleTimeout = duration("idle-timeout");
    pieceBytes = bytes("broadcast.piece-size", 4 << 10, 1 << 30);
    budgetBytes = bytes("broadcast.budget", 1, Long.MAX_VALUE / 2);
    budgetTimeout = duration("broadcast.budget-timeout");
  }

  static void checkProvider(Config config) {
    if (!Set.of("cluster", "akka.cluster.ClusterActorRefProvider")
        .contains(config.getString("akka.actor.provider"))) {
      throw new IllegalArgumentException(
          "TensorCluster needs Akka Cluster: set akka.actor.provider = cluster");
    }
  }

  static ChannelSettings forFetches(ChannelSettings defaults) {
    return defaults.withOverrides(OPEN_QUEUE).withReceiveMode(ReceiveMode.POOL);
  }

  static ChannelSettings forBroadcasts(ChannelSettings defaults) {
    return defaults
        .withOverrides(OPEN_QUEUE.withFallback(ANY_LAYOUT))
        .withReceiveMode(ReceiveMode.OFFERS)
        // The chain reads the layouts that it receives.
        .withReceiveDevice(TensorDevice.host());
  }

  /** What channels take, which they cannot hold a broadcast to since they see only its pieces. */
  MessageLimits messageLimits() {
    Config channel = config.getConfig("tensorferry.channel");
    return new MessageLimits(
        channel.getBytes(Kind.PAYLOAD.setting()),
        channel.getBytes(Kind.DESCRIPTOR.setting()).intValue(),
        channel.getInt(Kind.TENSORS.setting()),
        channel.getInt(Kind.METADATA.setting()),
        channel.getBytes(Kind.NAME.setting()).intValue(),
        channel.getInt(Kind.RANK.setting()));
  }

  Endpoint advertised(Endpoint bound) {
    return advertised.port() == 0 ? Endpoint.of(advertised.host(), bound.port()) : advertised;
  }

  private String host(String key, String otherwise) {
    return read(
        key,
        path -> {
          String host = config.getString(path).isEmpty() ? otherwise : config.getString(path);
          // Akka keeps an IPv6 address in brackets.
          return Endpoint.of(host.replaceAll("^\\[|]$", ""), 0).host();
        });
  }

  private int port(String key) {
    return read(key, path -> Endpoint.of("localhost", config.getInt(path)).port());
  }

  private Duration duration(String key) {
    return read(key, path -> Timeouts.check(config.getDuration(path)));
  }

  private long bytes(String key, long min, long max) {
    return read(
        key,
        path -> {
          long bytes = config.getBytes(path);
          if (bytes < min || bytes > max) {
            throw new IllegalArgumentException(
                "it is " + bytes + ", but must be from " + min + " to " + max);
          }
          return bytes;
        });
  }

  private static <T> T read(String key, Function<String, T> reader) {
    try {
      return reader.apply(PREFIX + key);
    } catch (ConfigException | IllegalArgumentException e) {
      throw new IllegalArgumentException("bad setting " + PREFIX + key + ": " + e.getMessage(), e);
    }
  }
}
