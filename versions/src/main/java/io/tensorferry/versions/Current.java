package io.tensorferry.versions;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/** The version that a subscriber has switched to, and those who wait for another. */
final class Current {
  private final Executor callbacks;
  private final List<CompletableFuture<Version>> waiters = new ArrayList<>();

  private @Nullable Pieces pieces;
  private boolean closed;

  Current(Executor callbacks) {
    this.callbacks = callbacks;
  }

  /** For the subscriber's thread, which alone releases it. */
  synchronized @Nullable Pieces pieces() {
    return pieces;
  }

  synchronized Optional<Version> latest() {
    return Optional.ofNullable(pieces).map(held -> new Version(held.snapshot));
  }

  synchronized CompletableFuture<Version> next(@Nullable Version seen) {
    if (closed) {
      return CompletableFuture.failedFuture(closedError());
    }
    if (pieces != null && (seen == null || !seen.id.equals(pieces.snapshot.version))) {
      return CompletableFuture.completedFuture(new Version(pieces.snapshot));
    }
    CompletableFuture<Version> waiter = new CompletableFuture<>();
    waiters.removeIf(CompletableFuture::isDone);
    waiters.add(waiter);
    return waiter;
  }

  /** Takes over a use of the snapshot. */
  synchronized void switchTo(Pieces next) {
    release();
    pieces = next;
    for (CompletableFuture<Version> waiter : waiters) {
      Version version = new Version(next.snapshot);
      callbacks.execute(
          () -> {
            if (!waiter.complete(version)) {
              version.close();
            }
          });
    }
    waiters.clear();
  }

  synchronized void fail(Exception cause) {
    waiters.forEach(waiter -> callbacks.execute(() -> waiter.completeExceptionally(cause)));
    waiters.clear();
  }

  synchronized void close() {
    closed = true;
    release();
    // Not on the actor system's threads, which may have ended.
    for (CompletableFuture<Version> waiter : waiters) {
      var unused = CompletableFuture.runAsync(() -> waiter.completeExceptionally(closedError()));
    }
    waiters.clear();
  }

  private void release() {
    if (pieces != null) {
      pieces.snapshot.release();
      pieces = null;
    }
  }

  private static IllegalStateException closedError() {
    return new IllegalStateException("the subscriber is closed");
  }
}
