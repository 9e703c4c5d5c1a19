package io.tensorferry.actors.direct;

import java.util.ArrayDeque;
import java.util.LinkedHashSet;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Hands items to takers, both in order. A taker that was cancelled or timed out gets none, and the
 * item goes to the next. Thread-safe, and no taker's callback runs under the lock.
 */
@SuppressWarnings("CollectionUndefinedEquality") // Takers are told apart by identity.
final class Inbox<T> {
  private final int capacity;
  private final Consumer<T> discard;
  private final Predicate<T> isStale;
  private final ArrayDeque<T> items = new ArrayDeque<>();
  private final Set<CompletableFuture<Optional<T>>> takers = new LinkedHashSet<>();

  private boolean ended;
  private boolean closed;
  private @Nullable Supplier<Exception> failure;

  /** One thread hands over at a time, so that an item which is put back keeps its place. */
  private boolean handingOver;

  /** Past {@code capacity}, the oldest item is discarded. */
  Inbox(int capacity, Consumer<T> discard) {
    this(capacity, item -> false, discard);
  }

  /** Also discards an item that is stale when its turn comes. */
  Inbox(int capacity, Predicate<T> isStale, Consumer<T> discard) {
    this.isStale = isStale;
    this.capacity = capacity;
    this.discard = discard;
  }

  CompletableFuture<Optional<T>> take() {
    CompletableFuture<Optional<T>> taker = new CompletableFuture<>();
    synchronized (this) {
      takers.add(taker);
    }
    var unused = taker.whenComplete((item, error) -> forget(taker));
    handOver();
    return taker;
  }

  void add(T item) {
    synchronized (this) {
      items.addLast(item);
      discardSurplus();
    }
    handOver();
  }

  /** Once the items are taken, takers get {@code cause}, or nothing if that is null. */
  void end(@Nullable Supplier<Exception> cause) {
    synchronized (this) {
      if (!ended) {
        ended = true;
        failure = cause;
      }
    }
    handOver();
  }

  /** Ends, and discards every item, those still to come included. */
  void close() {
    synchronized (this) {
      closed = true;
      discardSurplus();
    }
    end(null);
  }

  private synchronized void forget(CompletableFuture<Optional<T>> taker) {
    takers.remove(taker);
  }

  private synchronized void putBack(T item) {
    items.addFirst(item);
    discardSurplus();
  }

  private void discardSurplus() {
    while (items.size() > (closed ? 0 : capacity)) {
      discard.accept(items.removeFirst());
    }
  }

  private void handOver() {
    synchronized (this) {
      if (handingOver) {
        return;
      }
      handingOver = true;
    }
    while (true) {
      CompletableFuture<Optional<T>> taker;
      T item;
      Supplier<Exception> cause;
      synchronized (this) {
        while (!items.isEmpty() && isStale.test(items.getFirst())) {
          discard.accept(items.removeFirst());
        }
        if (takers.isEmpty() || (items.isEmpty() && !ended)) {
          handingOver = false;
          return;
        }
        taker = takers.iterator().next();
        takers.remove(taker);
        item = items.pollFirst();
        cause = failure;
      }
      if (item == null && cause != null) {
        taker.completeExceptionally(cause.get());
      } else if (!taker.complete(Optional.ofNullable(item)) && item != null) {
        putBack(item);
      }
    }
  }
}
