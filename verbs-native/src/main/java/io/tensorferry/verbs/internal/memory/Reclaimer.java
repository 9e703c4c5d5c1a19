package io.tensorferry.verbs.internal.memory;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Runs clean-ups for objects that the collector has found. Unlike {@code Cleaner} it has no thread,
 * which would outlive the actor system: allocation and the pool's housekeeping call {@link #drain}.
 */
final class Reclaimer {
  private static final ReferenceQueue<Object> FOUND = new ReferenceQueue<>();
  private static final Set<Entry> WATCHED = ConcurrentHashMap.newKeySet();

  private Reclaimer() {}

  /** Runs {@code cleanUp}, which must not refer to {@code owner}, once that is unreachable. */
  static void watch(Object owner, Runnable cleanUp) {
    WATCHED.add(new Entry(owner, cleanUp));
  }

  static void drain() {
    for (Entry entry = (Entry) FOUND.poll(); entry != null; entry = (Entry) FOUND.poll()) {
      WATCHED.remove(entry);
      entry.cleanUp.run();
    }
  }

  private static final class Entry extends PhantomReference<Object> {
    final Runnable cleanUp;

    Entry(Object owner, Runnable cleanUp) {
      super(owner, FOUND);
      this.cleanUp = cleanUp;
    }
  }
}
