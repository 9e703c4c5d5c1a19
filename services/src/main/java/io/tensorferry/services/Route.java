package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.internal.Text;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** One method of one server, with what the server has learnt and counted of it. */
final class Route {
  /** How a request ended. */
  enum Ending {
    OK,
    /** Nobody waited for it any more, and it was not started. */
    DROPPED,
    /** It ran, but nobody waited for the reply any more. */
    LATE,
    OVERLOADED,
    DEADLINE,
    INVALID,
    UNAVAILABLE,
    INTERNAL
  }

  /** Hears of runs, on any thread. */
  interface Observer {
    void waited(long queuedNs);

    void ran(long rows, long runNs);
  }

  final String name;
  final ServiceMethod method;

  /** Under the scheduler's lock. */
  final RunTimes times = new RunTimes();

  private final Map<Ending, AtomicLong> endings = new EnumMap<>(Ending.class);

  /** By the registry and tags that each records to, so that binding twice counts once. */
  final Map<Object, Observer> observers = new ConcurrentHashMap<>();

  volatile boolean actorStopped;

  Route(String name, ServiceMethod method) {
    this.name = name;
    this.method = method;
    for (Ending ending : Ending.values()) {
      endings.put(ending, new AtomicLong());
    }
  }

  AtomicLong count(Ending ending) {
    return requireNonNull(endings.get(ending));
  }

  @Override
  public String toString() {
    return name.isEmpty() ? "the default method" : "method " + Text.quote(name);
  }
}
