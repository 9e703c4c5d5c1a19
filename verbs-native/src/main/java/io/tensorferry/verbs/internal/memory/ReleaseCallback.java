package io.tensorferry.verbs.internal.memory;

import java.lang.System.Logger.Level;
import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.HashSet;
import java.util.Set;

/**
 * Gives a user's memory back, once, when it is released or collected. That takes a thread of its
 * own, since deregistering and the user's code may block, and a release often happens on a loop.
 * The thread ends soon after the last callback.
 */
final class ReleaseCallback extends PhantomReference<Memory> {
  private static final System.Logger LOG = System.getLogger("io.tensorferry.tensors.Tensor");
  private static final long IDLE_MS = 1000;
  private static final ReferenceQueue<Memory> DUE = new ReferenceQueue<>();

  /** Keeps them reachable, and guards {@link #running}. */
  private static final Set<ReleaseCallback> PENDING = new HashSet<>();

  private static boolean running;

  private final Object contents;
  private final Runnable detach;
  private final Runnable callback;
  private volatile boolean released;
  private boolean over;

  private ReleaseCallback(Memory memory, Object contents, Runnable detach, Runnable callback) {
    super(memory, DUE);
    this.contents = contents;
    this.detach = detach;
    this.callback = callback;
  }

  static ReleaseCallback watch(Memory memory, Object contents, Runnable detach, Runnable callback) {
    synchronized (PENDING) {
      if (!running) {
        Thread thread = new Thread(null, ReleaseCallback::serve, "tensorferry-release", 0, false);
        thread.setDaemon(true);
        thread.start();
        running = true;
      }
      ReleaseCallback watched = new ReleaseCallback(memory, contents, detach, callback);
      PENDING.add(watched);
      return watched;
    }
  }

  void release() {
    released = true;
    var unused = enqueue();
  }

  /** Runs work that touches the memory, unless that has been given back, which waits for it. */
  synchronized void unlessOver(Runnable work) {
    if (!over) {
      work.run();
    }
  }

  private static void serve() {
    while (true) {
      try {
        if (DUE.remove(IDLE_MS) instanceof ReleaseCallback due) {
          due.run();
        } else if (stopIfIdle()) {
          return;
        }
      } catch (InterruptedException e) {
        // A callback may have left the flag set, and the others are still owed.
      }
    }
  }

  private static boolean stopIfIdle() {
    synchronized (PENDING) {
      running = !PENDING.isEmpty();
      return !running;
    }
  }

  private void run() {
    synchronized (PENDING) {
      PENDING.remove(this);
    }
    synchronized (this) {
      over = true;
    }
    if (!released) {
      LOG.log(
          Level.WARNING,
          "the wrapped tensor "
              + contents
              + " was dropped without close(): use try-with-resources");
    }
    try {
      detach.run();
      callback.run();
    } catch (Throwable e) {
      LOG.log(Level.WARNING, "the callback of the wrapped tensor " + contents + " failed", e);
    }
  }
}
