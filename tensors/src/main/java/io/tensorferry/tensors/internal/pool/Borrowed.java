package io.tensorferry.tensors.internal.pool;

/**
 * A message whose memory is its sender's. It goes back once this process, and every one that it was
 * passed on to, is done with all of it. Thread-safe.
 */
public abstract class Borrowed {
  private int holds;
  private boolean lost;

  protected Borrowed() {}

  /** Called once, on any thread. {@code isLost} says that a process may go on using the memory. */
  protected abstract void giveBack(boolean isLost);

  final synchronized void hold() {
    holds++;
  }

  final void endHold(boolean isLost) {
    boolean anyLost;
    synchronized (this) {
      lost |= isLost;
      anyLost = lost;
      if (--holds > 0) {
        return;
      }
    }
    giveBack(anyLost);
  }
}
