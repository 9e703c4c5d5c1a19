package io.tensorferry.services.internal.client;

import io.tensorferry.actors.Endpoint;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * What a client knows of one address, over one connection after another. Under its router's lock.
 */
final class Replica {
  private static final int FAILURES_IN_A_ROW = 3;
  private static final long MIN_ASIDE_NS = TimeUnit.MILLISECONDS.toNanos(250);
  private static final long MAX_ASIDE_NS = TimeUnit.SECONDS.toNanos(10);
  private static final long FULL_FOR_NS = TimeUnit.MILLISECONDS.toNanos(20);
  private static final long MIN_REDIAL_NS = TimeUnit.MILLISECONDS.toNanos(50);

  /** Short, since a rolling restart goes on to the next replica soon after this one is back. */
  private static final long MAX_REDIAL_NS = TimeUnit.SECONDS.toNanos(1);

  /** Best first. A call goes to a worse one only if no better one can take it. */
  enum Standing {
    GOOD,
    /** It refused a call just now, and so has few open ones without being idle. */
    FULL,
    ASIDE
  }

  final Endpoint endpoint;

  /** The connection that takes new calls, or will once it is established. */
  @Nullable Connection connection;

  /** Also those on connections that it has retired. */
  int openCalls;

  /** Why its last connection ended or could not be made, until the next is established. */
  @Nullable String problem;

  private int failures;
  private long redialNs;
  private long fullUntilNs = System.nanoTime();

  /** Above 0 from when it is set aside until its next good answer. */
  private long asideNs;

  private long asideUntilNs;

  Replica(Endpoint endpoint) {
    this.endpoint = endpoint;
  }

  boolean isConnected() {
    return connection != null && connection.established;
  }

  Standing standing(long nowNs) {
    // After its time aside it is on trial, with one call at a time.
    if ((connection != null && connection.silent)
        || (asideNs > 0 && (nowNs - asideUntilNs < 0 || openCalls > 0))) {
      return Standing.ASIDE;
    }
    return nowNs - fullUntilNs < 0 ? Standing.FULL : Standing.GOOD;
  }

  void onGoodAnswer() {
    failures = 0;
    asideNs = 0;
    redialNs = 0;
  }

  void onFull(long nowNs) {
    fullUntilNs = nowNs + FULL_FOR_NS;
  }

  /** Says whether this sets it aside. */
  boolean onFailure(long nowNs) {
    failures = Math.min(failures + 1, FAILURES_IN_A_ROW);
    return (failures == FAILURES_IN_A_ROW || asideNs > 0) && setAside(nowNs);
  }

  /** Says false if it is set aside already. */
  boolean setAside(long nowNs) {
    if (asideNs > 0 && nowNs - asideUntilNs < 0) {
      return false;
    }
    asideNs = Math.min(MAX_ASIDE_NS, Math.max(MIN_ASIDE_NS, 2 * asideNs));
    asideUntilNs = nowNs + asideNs;
    return true;
  }

  /** Random, so that clients do not return at once. */
  long nextRedialNs() {
    redialNs = Math.min(MAX_REDIAL_NS, Math.max(MIN_REDIAL_NS, 2 * redialNs));
    return ThreadLocalRandom.current().nextLong(redialNs / 2, redialNs + 1);
  }
}
