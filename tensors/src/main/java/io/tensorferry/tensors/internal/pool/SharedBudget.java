package io.tensorferry.tensors.internal.pool;

import io.tensorferry.verbs.internal.memory.MemoryCap;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** What several budgets together may borrow beyond their guaranteed shares. Thread-safe. */
public final class SharedBudget {
  private final long limitBytes;
  private final MemoryCap cap;
  private final AtomicLong borrowedBytes = new AtomicLong();
  private final Set<Budget> waiting = ConcurrentHashMap.newKeySet();

  public SharedBudget(long limitBytes, MemoryCap cap) {
    this.cap = cap;
    this.limitBytes = limitBytes;
  }

  boolean tryBorrow(long bytes) {
    long seen;
    do {
      seen = borrowedBytes.get();
      // Half the cap at most, so that a slow receiver stops its senders before memory runs out.
      if (seen + bytes > limitBytes || !cap.covers(2 * (seen + bytes))) {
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
