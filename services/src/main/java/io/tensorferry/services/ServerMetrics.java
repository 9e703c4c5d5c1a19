package io.tensorferry.services;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.micrometer.core.instrument.DistributionSummary;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tag;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.Timer;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;

/**
 * Micrometer meters for a server. They need {@code micrometer-core}, which you add to your build
 * yourself. Safe on any thread.
 *
 * <p>Counters start with the server, and timers with {@link #bindTo}. No tag holds a peer's words,
 * so the number of meters is fixed.
 */
public final class ServerMetrics implements MeterBinder {
  private static final String PREFIX = "tensorferry.server.";

  private final ServiceServer server;
  private final Tags tags;

  public ServerMetrics(ServiceServer server) {
    this(server, Tags.empty());
  }

  /** With tags for every meter, which two servers in one registry need. */
  public ServerMetrics(ServiceServer server, Iterable<Tag> tags) {
    this.server = requireNonNull(server, "server");
    this.tags = Tags.of(tags);
  }

  @Override
  public void bindTo(MeterRegistry registry) {
    Scheduler scheduler = server.state.runner.scheduler;
    gauge(registry, "queued", "Requests that wait", scheduler::queued);
    gauge(registry, "running", "Calls or batches that run", () -> scheduler.running().size());
    gauge(registry, "ready", "1 while it should be sent calls", () -> server.isReady() ? 1 : 0);
    FunctionCounter.builder(
            PREFIX + "unknown.methods", server.state.unknownMethods, AtomicLong::get)
        .description("Requests for a method that the server lacks")
        .tags(tags)
        .register(registry);
    server.state.routes.values().forEach(route -> bind(registry, route));
  }

  private void gauge(MeterRegistry registry, String name, String what, Supplier<Number> value) {
    Gauge.builder(PREFIX + name, value).description(what).tags(tags).register(registry);
  }

  private void bind(MeterRegistry registry, Route route) {
    Tags own = tags.and("method", route.name.isEmpty() ? "(default)" : route.name);
    for (Route.Ending ending : Route.Ending.values()) {
      FunctionCounter.builder(PREFIX + "requests", route.count(ending), AtomicLong::get)
          .description("Requests that have ended")
          .tags(own.and("outcome", ending.name().toLowerCase(Locale.ROOT)))
          .register(registry);
    }
    route.observers.putIfAbsent(
        List.of(registry, tags),
        new Timers(
            Timer.builder(PREFIX + "queue.time")
                .description("From a request's arrival to its start")
                .tags(own)
                .register(registry),
            Timer.builder(PREFIX + "run.time")
                .description("From the start of a call or batch to its answer")
                .tags(own)
                .register(registry),
            DistributionSummary.builder(PREFIX + "batch.size")
                .description("The rows of a batch, or 1 without batching")
                .tags(own)
                .register(registry)));
  }

  private record Timers(Timer queued, Timer run, DistributionSummary batch)
      implements Route.Observer {
    @Override
    public void waited(long queuedNs) {
      queued.record(queuedNs, NANOSECONDS);
    }

    @Override
    public void ran(long rows, long runNs) {
      run.record(runNs, NANOSECONDS);
      batch.record((double) rows);
    }
  }
}
