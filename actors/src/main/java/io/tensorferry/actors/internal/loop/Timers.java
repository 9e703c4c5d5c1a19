package io.tensorferry.actors.internal.loop;

import static java.util.Objects.requireNonNull;

import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/** A loop's scheduled tasks, in order of their times. One thread. */
public final class Timers {
  /** About 70 years: as good as never, and safe to add to a clock. */
  private static final long MAX_DELAY_NS = Long.MAX_VALUE / 4;

  private final TreeSet<Entry> entries = new TreeSet<>();
  private long scheduled;

  public Loop.Timer schedule(long nowNs, long delayNs, Runnable task) {
    Entry entry = new Entry(nowNs + Math.min(delayNs, MAX_DELAY_NS), scheduled++, task);
    entries.add(entry);
    return () -> entries.remove(entry);
  }

  /** The time until the next task is due, which is very long if there is none. */
  public long delayNs(long nowNs) {
    return entries.isEmpty() ? MAX_DELAY_NS : entries.first().dueNs - nowNs;
  }

  /** Removes and returns a task that is due, or null. */
  public @Nullable Runnable pollDue(long nowNs) {
    return delayNs(nowNs) <= 0 ? requireNonNull(entries.pollFirst()).task : null;
  }

  private record Entry(long dueNs, long order, Runnable task) implements Comparable<Entry> {
    @Override
    public int compareTo(Entry other) {
      return dueNs == other.dueNs
          ? Long.compare(order, other.order)
          : Long.signum(dueNs - other.dueNs);
    }
  }
}
