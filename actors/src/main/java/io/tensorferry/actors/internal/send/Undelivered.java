package io.tensorferry.actors.internal.send;

/**
 * Counts the sends that keep a close from succeeding. It outlives its channel, and is thread-safe.
 */
public final class Undelivered {
  /** Answers that nobody asked for would pile up in a busy handler's mailbox. */
  private static final int MAX_UNASKED_ANSWERS = 1 << 16;

  private long count;
  private long unaskedSinceResume;
  private long refusedSinceResume;
  private boolean closeWasTold;

  public synchronized void addLost() {
    count++;
  }

  /** A send came to a channel that is ending. After a close, it was not "sent before" that. */
  public synchronized void addTooLate() {
    count += closeWasTold ? 0 : 1;
  }

  synchronized void addRefused() {
    refusedSinceResume++;
  }

  /** The sender has shown that it knows of the refusals. */
  synchronized void onResume() {
    refusedSinceResume = 0;
    unaskedSinceResume = 0;
  }

  /** Whether the handler is to hear of one more refused send that named nobody to answer to. */
  synchronized boolean reportsUnasked() {
    return ++unaskedSinceResume <= MAX_UNASKED_ANSWERS;
  }

  public synchronized void onClose() {
    closeWasTold = true;
  }

  public synchronized long count() {
    return count + refusedSinceResume;
  }
}
