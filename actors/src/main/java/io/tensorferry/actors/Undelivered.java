package io.tensorferry.actors;

/**
 * Counts the sends that keep a close from succeeding. It outlives its channel, and is thread-safe.
 */
final class Undelivered {
  private long count;
  private long refusedSinceResume;
  private boolean closeWasTold;

  synchronized void addLost() {
    count++;
  }

  /** A send came to a channel that is ending. After a close, it was not "sent before" that. */
  synchronized void addTooLate() {
    count += closeWasTold ? 0 : 1;
  }

  synchronized void addRefused() {
    refusedSinceResume++;
  }

  /** The sender has shown that it knows of the refusals. */
  synchronized void onResume() {
    refusedSinceResume = 0;
  }

  synchronized void onClose() {
    closeWasTold = true;
  }

  synchronized long count() {
    return count + refusedSinceResume;
  }
}
