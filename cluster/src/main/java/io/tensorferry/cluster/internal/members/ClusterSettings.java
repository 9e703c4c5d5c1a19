package io.tensorferry.cluster.internal.members;

import akka.actor.Address;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.internal.akka.Timeouts;
import io.tensorferry.actors.internal.config.SettingsReader;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.MessageLimits;
import io.tensorferry.protocol.internal.MessageLimits.Kind;
import io.tensorferry.tensors.TensorDevice;
import java.time.Duration;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** The settings under {@code tensorferry.cluster}. Every error names its setting. */
public final class ClusterSettings {
  private static final String PREFIX = "tensorferry.cluster.";

  /**
   * Fetches and broadcasts share their channels, and a full queue would refuse the sends of all.
   * Each bounds for itself what it has on its way to a member.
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

  /** What one member's waiting fetches, or its broadcasts, may take of this member's heap. */
  public final long heapShareBytes = Runtime.getRuntime().maxMemory() / 16;

  final Endpoint bind;
  final Duration connectTimeout;
  final Duration idleTimeout;
  public final long pieceBytes;
  public final long budgetBytes;
  public final Duration budgetTimeout;

  private final Config config;
  private final SettingsReader reader;
  private final Endpoint advertised;

  ClusterSettings(Config config, Address self) {
    this.config = config;
    reader = new SettingsReader(config.getConfig("tensorferry.cluster"), PREFIX);
    String arteryHost = self.getHost().orElseThrow();
    advertised = Endpoint.of(host("hostname", arteryHost), reader.count("port", 0, 65_535));
    if (advertised.host().matches("[0.:]+")) {
      throw reader.bad(
          "hostname",
          "other members cannot dial "
              + advertised.host()
              + ", so give this host's address, and put that one in bind-hostname");
    }
    String bindHost =
        Stream.of(PREFIX + "hostname", "akka.remote.artery.bind.hostname")
            .map(config::getString)
            .filter(host -> !host.isEmpty() && !host.startsWith("<"))
            .findFirst()
            .orElse(arteryHost);
    int bindPort = reader.count("bind-port", 0, 65_535);
    bind =
        Endpoint.of(host("bind-hostname", bindHost), bindPort == 0 ? advertised.port() : bindPort);
    connectTimeout = timeout("connect-timeout");
    idleTimeout = timeout("idle-timeout");
    pieceBytes = reader.bytes("broadcast.piece-size", 4 << 10, 1 << 30);
    budgetBytes = reader.bytes("broadcast.budget", 1, Long.MAX_VALUE / 2);
    budgetTimeout = timeout("broadcast.budget-timeout");
  }

  static void checkProvider(Config config) {
    if (!Set.of("cluster", "akka.cluster.ClusterActorRefProvider")
        .contains(config.getString("akka.actor.provider"))) {
      throw new IllegalArgumentException(
          "TensorCluster needs Akka Cluster: set akka.actor.provider = cluster");
    }
  }

  public static ChannelSettings forFetches(ChannelSettings defaults) {
    return defaults.withOverrides(OPEN_QUEUE).withReceiveMode(ReceiveMode.POOL);
  }

  public static ChannelSettings forBroadcasts(ChannelSettings defaults) {
    return defaults
        .withOverrides(OPEN_QUEUE.withFallback(ANY_LAYOUT))
        .withReceiveMode(ReceiveMode.OFFERS)
        // The chain reads the layouts that it receives.
        .withReceiveDevice(TensorDevice.host());
  }

  /** What channels take, which they cannot hold a broadcast to since they see only its pieces. */
  public MessageLimits messageLimits() {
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
    String host = reader.text(key).isEmpty() ? otherwise : reader.text(key);
    // Akka keeps an IPv6 address in brackets.
    return checked(key, () -> Endpoint.of(host.replaceAll("^\\[|]$", ""), 0).host());
  }

  private Duration timeout(String key) {
    Duration value = reader.duration(key);
    return checked(key, () -> Timeouts.check(value));
  }

  private <T> T checked(String key, Supplier<T> check) {
    try {
      return check.get();
    } catch (IllegalArgumentException e) {
      throw reader.bad(key, String.valueOf(e.getMessage()));
    }
  }
}
