package io.tensorferry.actors.internal.loop;

/** Something that a loop polls while it is busy. No method throws or blocks. */
public abstract class Source {
  // The loop's own bookkeeping, kept here to spare it a look-up per message.
  boolean active;
  boolean worked;
  long lastWorkNs;
  long busySinceNs;

  protected Source() {}

  /** Takes in what has arrived, and returns how much work that was. */
  public abstract int poll();

  /** Sends what polls and actors have produced since the last call, and returns how much. */
  public abstract int flush();

  /** Whether a transfer is under way, so that more work is certain and near. */
  public abstract boolean expectsWork();

  /** Asks to be activated when there is more to poll. */
  public abstract void arm();
}
