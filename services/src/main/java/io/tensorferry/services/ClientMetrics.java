package io.tensorferry.services;

import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.FunctionTimer;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tag;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.binder.MeterBinder;
import io.tensorferry.services.internal.client.ClientCounts;
import io.tensorferry.services.internal.client.Router;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.ToDoubleFunction;

/**
 * Micrometer meters for a client, which need {@code micrometer-core} in your build. They count from
 * the client's start. No tag names a replica, so their number is fixed. Safe on any thread.
 */
public final class ClientMetrics implements MeterBinder {
  private static final String PREFIX = "tensorferry.client.";

  private final Router router;
  private final Tags tags;

  public ClientMetrics(ServiceClient client) {
    this(client, Tags.empty());
  }

  /** With tags for every meter, which two clients in one registry need. */
  public ClientMetrics(ServiceClient client, Iterable<Tag> tags) {
    router = client.router;
    this.tags = Tags.of(tags);
  }

  @Override
  public void bindTo(MeterRegistry registry) {
    ClientCounts counts = router.counts;
    calls(registry, "ok", counts.replies);
    calls(registry, "cancelled", counts.cancelled);
    counts.failures.forEach(
        (code, count) -> calls(registry, code.name().toLowerCase(Locale.ROOT), count));
    counter("retries", "Attempts after a call's first", counts.retries).register(registry);
    counter("set.aside", "Times that a replica was set aside", counts.setAside).register(registry);
    FunctionTimer.builder(
            PREFIX + "latency",
            counts,
            all -> all.replies.sum(),
            all -> (double) all.replyNs.sum(),
            TimeUnit.NANOSECONDS)
        .description("From a call to its reply, with any waits and retries")
        .tags(tags)
        .register(registry);
    gauge(registry, "replicas", "Replicas in the list", Router::replicaCount);
    gauge(registry, "replicas.available", "Replicas that take calls", it -> it.available().size());
    gauge(registry, "calls.open", "Requests that await a reply", Router::openAttempts);
    gauge(registry, "calls.waiting", "Calls that wait for a replica", Router::waitingCalls);
  }

  private void calls(MeterRegistry registry, String outcome, LongAdder count) {
    counter("calls", "Calls that have ended", count).tag("outcome", outcome).register(registry);
  }

  private FunctionCounter.Builder<LongAdder> counter(
      String name, String description, LongAdder count) {
    return FunctionCounter.builder(PREFIX + name, count, LongAdder::doubleValue)
        .description(description)
        .tags(tags);
  }

  private void gauge(
      MeterRegistry registry, String name, String description, ToDoubleFunction<Router> value) {
    Gauge.builder(PREFIX + name, router, value)
        .description(description)
        .tags(tags)
        .register(registry);
  }
}
