package io.tensorferry.actors;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * What all of an actor system's channels may borrow beyond their guaranteed shares. Thread-safe.
 */
final class SharedBudget {
  private final long limitBytes;
  private final AtomicLong borrowedBytes = new AtomicLong();
  private final Set<Budget> waiting = ConcurrentHashMap.newKeySet();

  SharedBudget(long limitBytes) {
    this.limitBytes = limitBytes;
  }

  boolean tryBorrow(long bytes) {
    long seen;
    do {
      seen = borrowedBytes.get();
      if (seen + bytes > limitBytes) {
        return false;
      }
    } while (!borrowedBytes.compareAndSet(seen, seen + bytes));
    return true;
  }

  /** Changes the loan, past the limit if need be. */
  void adjust(long bytes) {
    if (bytes == 0) {
      return;
    }
    borrowedBytes.addAndGet(bytes);
    if (bytes < 0 && !waiting.isEmpty()) {
      waiting.forEach(Budget::wake);
    }
  }

  void setWaiting(Budget budget, boolean waits) {
    if (waits) {
      waiting.add(budget);
    } else {
      waiting.remove(budget);
    }
  }
}
