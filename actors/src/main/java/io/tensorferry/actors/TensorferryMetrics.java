package io.tensorferry.actors;

import akka.actor.typed.ActorSystem;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tag;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.Timer;
import io.micrometer.core.instrument.binder.BaseUnits;
import io.micrometer.core.instrument.binder.MeterBinder;
import io.tensorferry.actors.internal.session.Services;
import io.tensorferry.actors.internal.stats.ChannelStatistics;
import io.tensorferry.actors.internal.stats.ChannelStatistics.Direction;
import io.tensorferry.actors.internal.stats.Statistics;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.verbs.internal.ProviderKind;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.ToDoubleFunction;
import java.util.stream.Stream;

/**
 * Micrometer meters for an actor system's channels and pool. This is the only class that needs
 * {@code micrometer-core}, which you add to your build yourself. Safe on any thread.
 *
 * <p>Counters start with the actor system, and timers with {@link #bindTo}. No tag names a peer, so
 * the number of meters is fixed.
 */
public final class TensorferryMetrics implements MeterBinder {
  private static final String PREFIX = "tensorferry.";
  private static final List<String> PROVIDERS =
      Arrays.stream(ProviderKind.values()).map(ProviderKind::label).toList();

  private final Statistics statistics;
  private final Allocator allocator;
  private final Tags tags;

  public TensorferryMetrics(ActorSystem<?> system) {
    this(system, Tags.empty());
  }

  /** With tags for every meter, which two actor systems in one registry need. */
  public TensorferryMetrics(ActorSystem<?> system, Iterable<Tag> tags) {
    Services services = Tensorferry.get(system).services();
    this.statistics = services.statistics;
    this.allocator = services.allocator;
    this.tags = Tags.of(tags);
  }

  @Override
  public void bindTo(MeterRegistry registry) {
    bindPool(registry);
    bindFailures(registry);
    bindCopies(registry);
    Stream.concat(Stream.of(ChannelStatistics.NO_PROVIDER), PROVIDERS.stream())
        .forEach(provider -> bindStates(registry, provider));
    for (String provider : PROVIDERS) {
      for (Direction direction : Direction.values()) {
        bindFlow(registry, provider, direction);
      }
    }
    statistics.addTimings(List.of(registry, tags), new Timers(registry, tags));
  }

  private void bindPool(MeterRegistry registry) {
    Gauge.builder(PREFIX + "pool.used", allocator, Allocator::bytesInUse)
        .description("Pool memory that open tensors and running transfers hold")
        .baseUnit(BaseUnits.BYTES)
        .tags(tags)
        .register(registry);
    Gauge.builder(PREFIX + "pool.reserved", allocator, Allocator::bytesReserved)
        .description("Memory that the pool has from the system, in use or idle")
        .baseUnit(BaseUnits.BYTES)
        .tags(tags)
        .register(registry);
  }

  private void bindFailures(MeterRegistry registry) {
    for (Outcome outcome : List.of(Outcome.DECLINED, Outcome.NOT_SENT, Outcome.UNKNOWN)) {
      counter("sends.failed", "Sends that did not succeed", all -> all.failedSends(outcome))
          .tag("outcome", label(outcome))
          .register(registry);
    }
    for (CloseReason.Kind reason : CloseReason.Kind.values()) {
      counter("channels.closed", "Channels that have ended", all -> all.endings(reason))
          .tag("reason", label(reason))
          .register(registry);
    }
  }

  private void bindCopies(MeterRegistry registry) {
    counter("handed.over", "Bytes of tensors sent with no copy", all -> all.bytesSent(null))
        .baseUnit(BaseUnits.BYTES)
        .register(registry);
    for (CopyReason reason : CopyReason.values()) {
      counter("copied", "Bytes of tensors sent as a copy", all -> all.bytesSent(reason))
          .baseUnit(BaseUnits.BYTES)
          .tag("reason", label(reason))
          .register(registry);
    }
  }

  private void bindStates(MeterRegistry registry, String provider) {
    for (ChannelState state : ChannelState.values()) {
      Gauge.builder(
              PREFIX + "channels",
              statistics,
              all -> all.channels(provider, channel -> channel.state() == state))
          .description("Channels in this state")
          .tags(tags.and("provider", provider, "state", label(state)))
          .register(registry);
    }
  }

  private void bindFlow(MeterRegistry registry, String provider, Direction direction) {
    Tags flow = Tags.of("provider", provider, "direction", label(direction));
    counter("messages", "Messages moved", all -> all.messages(provider, direction))
        .tags(flow)
        .register(registry);
    counter("bytes", "Bytes of tensors moved", all -> all.bytes(provider, direction))
        .baseUnit(BaseUnits.BYTES)
        .tags(flow)
        .register(registry);
    Gauge.builder(
            PREFIX + "channels.waiting",
            statistics,
            all -> all.channels(provider, channel -> channel.isWaiting(direction)))
        .description("Channels that wait for credit to send, or for memory to receive")
        .tags(tags.and(flow))
        .register(registry);
  }

  private FunctionCounter.Builder<Statistics> counter(
      String name, String description, ToDoubleFunction<Statistics> count) {
    return FunctionCounter.builder(PREFIX + name, statistics, count)
        .description(description)
        .tags(tags);
  }

  private static String label(Enum<?> value) {
    return value.name().toLowerCase(Locale.ROOT);
  }

  /** Registered ahead, since a registry's look-up is too slow for an event loop. */
  private static final class Timers implements Statistics.Timings {
    private final Map<String, ProviderTimers> byProvider = new HashMap<>();

    Timers(MeterRegistry registry, Tags tags) {
      for (String provider : PROVIDERS) {
        byProvider.put(provider, new ProviderTimers(registry, tags.and("provider", provider)));
      }
    }

    @Override
    public void onHandshake(String provider, long ns) {
      ProviderTimers timers = byProvider.get(provider);
      if (timers != null) {
        timers.handshakes.record(ns, TimeUnit.NANOSECONDS);
      }
    }

    @Override
    public void onSend(String provider, boolean large, Outcome until, long ns) {
      ProviderTimers timers = byProvider.get(provider);
      if (timers != null) {
        timers.sends[large ? 1 : 0][until == Outcome.SENT ? 0 : 1].record(ns, TimeUnit.NANOSECONDS);
      }
    }

    @Override
    public void onWait(String provider, Direction direction, long ns) {
      ProviderTimers timers = byProvider.get(provider);
      if (timers != null) {
        timers.waits[direction.index].record(ns, TimeUnit.NANOSECONDS);
      }
    }
  }

  private static final class ProviderTimers {
    final Timer handshakes;
    final Timer[] waits = new Timer[2];

    /** Small, then large; in each, until sent, then until delivered. */
    final Timer[][] sends = new Timer[2][2];

    ProviderTimers(MeterRegistry registry, Tags tags) {
      handshakes =
          Timer.builder(PREFIX + "handshakes")
              .description("From a channel's start until it is established")
              .tags(tags)
              .register(registry);
      for (Direction direction : Direction.values()) {
        waits[direction.index] =
            Timer.builder(PREFIX + "waits")
                .description("Finished waits for credit to send, or for memory to receive")
                .tags(tags.and("direction", label(direction)))
                .register(registry);
      }
      for (int size = 0; size < 2; size++) {
        for (int until = 0; until < 2; until++) {
          sends[size][until] =
              Timer.builder(PREFIX + "send.latency")
                  .description("From when a channel takes a send; small ones are sampled")
                  .tags(tags)
                  .tag("size", size == 0 ? "small" : "large")
                  .tag("until", until == 0 ? "sent" : "delivered")
                  .register(registry);
        }
      }
    }
  }
}
