package io.tensorferry.actors.internal.loop;

import java.util.Objects;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * The right to take a loop's turns. Its own thread can lend it to one stand-in, who takes it for
 * each turn and puts it down after. So the loop's thread can take it back from a stand-in that
 * blocks between two turns.
 */
final class Baton {
  private enum State {
    KEPT,
    ASKED_FOR,
    PUT_DOWN,
    TAKEN
  }

  /** How often the loop's thread looks whether the stand-in still takes turns. */
  private static final long LOOK_INTERVAL_NS = 200_000;

  private final AtomicReference<State> state = new AtomicReference<>(State.KEPT);
  private final Thread owner;
  private volatile boolean recalled;

  /** Not volatile: a thread can find itself here only by its own write. */
  private @Nullable Thread holder;

  /** Only a hint to the owner, so a stale value is harmless. */
  private int turns;

  Baton(Thread owner) {
    this.owner = owner;
    holder = owner;
  }

  boolean isHeldByCaller() {
    return Thread.currentThread() == holder;
  }

  /** Only a hint, for any thread. */
  Thread likelyHolder() {
    return Objects.requireNonNullElse(holder, owner);
  }

  /** Returns once the owner, who calls it, has the baton back. */
  void lendIfAskedFor() {
    if (state.get() != State.ASKED_FOR) {
      return;
    }
    holder = null;
    recalled = false;
    if (state.compareAndSet(State.ASKED_FOR, State.PUT_DOWN)) {
      int seen;
      do {
        seen = turns;
        // An actor on the loop may have left the flag set, and a park would then never wait.
        Thread.interrupted();
        LockSupport.parkNanos(LOOK_INTERVAL_NS);
      } while ((turns != seen && !recalled) || !state.compareAndSet(State.PUT_DOWN, State.KEPT));
    }
    holder = owner;
  }

  /** Takes the baton for one turn, or else asks for it. */
  boolean take() {
    State now = state.get();
    if (now == State.KEPT) {
      state.compareAndSet(State.KEPT, State.ASKED_FOR);
    }
    if (now != State.PUT_DOWN || recalled || !state.compareAndSet(now, State.TAKEN)) {
      return false;
    }
    holder = Thread.currentThread();
    turns++;
    return true;
  }

  void putDown() {
    holder = null;
    state.setRelease(State.PUT_DOWN);
  }

  /** The stand-in, between turns, wants no more of them. */
  void giveBack() {
    if (state.compareAndExchange(State.ASKED_FOR, State.KEPT) == State.PUT_DOWN) {
      recalled = true;
      LockSupport.unpark(owner);
    }
  }
}
