package io.tensorferry.actors.internal.stats;

import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.CopyReason;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.internal.stats.ChannelStatistics.Direction;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The figures of all an actor system's channels, gathered when a meter asks. Thread-safe. */
public final class Statistics {
  /** Takes durations as they are measured, on an event loop. */
  public interface Timings {
    void onHandshake(String provider, long ns);

    void onSend(String provider, boolean large, Outcome until, long ns);

    void onWait(String provider, Direction direction, long ns);
  }

  private record Flow(String provider, Direction direction) {}

  private final AtomicLong ordinals = new AtomicLong();
  private final Map<Outcome, Long> failedSends = new ConcurrentHashMap<>();
  private final Map<CloseReason.Kind, Long> endings = new ConcurrentHashMap<>();

  // Invariant: a channel's counts are in `live` or in the retired totals, so no sum ever falls.
  private final Set<ChannelStatistics> live = new HashSet<>();
  private final Map<Flow, Long> retiredMessages = new HashMap<>();
  private final Map<Flow, Long> retiredBytes = new HashMap<>();
  private final Map<@Nullable CopyReason, Long> retiredBytesSent = new HashMap<>();

  private final Map<Object, Timings> timingsByKey = new HashMap<>();
  private volatile List<Timings> timings = List.of();

  long nextOrdinal() {
    return ordinals.getAndIncrement();
  }

  List<Timings> timings() {
    return timings;
  }

  /** Replaces any that had the same key, so that nothing is recorded twice. */
  public synchronized void addTimings(Object key, Timings added) {
    timingsByKey.put(key, added);
    timings = List.copyOf(timingsByKey.values());
  }

  synchronized void add(ChannelStatistics channel) {
    live.add(channel);
  }

  synchronized void retire(ChannelStatistics channel, CloseReason.Kind reason) {
    live.remove(channel);
    for (Direction direction : Direction.values()) {
      Flow flow = new Flow(channel.provider(), direction);
      retiredMessages.merge(flow, channel.messages(direction), Long::sum);
      retiredBytes.merge(flow, channel.bytes(direction), Long::sum);
    }
    retiredBytesSent.merge(null, channel.bytesSent(null), Long::sum);
    for (CopyReason copied : CopyReason.values()) {
      retiredBytesSent.merge(copied, channel.bytesSent(copied), Long::sum);
    }
    endings.merge(reason, 1L, Long::sum);
  }

  public void onFailedSend(Outcome outcome) {
    failedSends.merge(outcome, 1L, Long::sum);
  }

  public long failedSends(Outcome outcome) {
    return failedSends.getOrDefault(outcome, 0L);
  }

  public long endings(CloseReason.Kind reason) {
    return endings.getOrDefault(reason, 0L);
  }

  public synchronized long channels(String provider, Predicate<ChannelStatistics> condition) {
    return live.stream().filter(over(provider).and(condition)).count();
  }

  public synchronized long messages(String provider, Direction direction) {
    return retiredMessages.getOrDefault(new Flow(provider, direction), 0L)
        + live.stream().filter(over(provider)).mapToLong(each -> each.messages(direction)).sum();
  }

  public synchronized long bytes(String provider, Direction direction) {
    return retiredBytes.getOrDefault(new Flow(provider, direction), 0L)
        + live.stream().filter(over(provider)).mapToLong(each -> each.bytes(direction)).sum();
  }

  /** See {@link ChannelStatistics#bytesSent}. */
  public synchronized long bytesSent(@Nullable CopyReason copied) {
    return retiredBytesSent.getOrDefault(copied, 0L)
        + live.stream().mapToLong(each -> each.bytesSent(copied)).sum();
  }

  private static Predicate<ChannelStatistics> over(String provider) {
    return channel -> channel.provider().equals(provider);
  }
}
