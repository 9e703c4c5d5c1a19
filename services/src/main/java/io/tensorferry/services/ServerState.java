package io.tensorferry.services;

import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;

/** What a server, its actor and its meters share. Thread-safe. */
final class ServerState {
  final Map<String, Route> routes = new LinkedHashMap<>();
  final Runner runner;
  final long abandonAfterNs;
  final AtomicLong unknownMethods = new AtomicLong();
  final CompletableFuture<Void> stopped = new CompletableFuture<>();
  volatile boolean draining;

  private final BooleanSupplier readiness;

  ServerState(
      Map<String, ServiceMethod> methods,
      Runner runner,
      BooleanSupplier readiness,
      Duration abandonAfter) {
    methods.forEach((name, method) -> routes.put(name, new Route(name, method)));
    this.runner = runner;
    this.readiness = readiness;
    abandonAfterNs = abandonAfter.toNanos();
  }

  /** What the user's readiness check says. */
  boolean isWilling() {
    try {
      return readiness.getAsBoolean();
    } catch (RuntimeException e) {
      runner.logFailure("the readiness check", e);
      return false;
    }
  }
}
