package io.tensorferry.actors.internal.loop;

import io.tensorferry.verbs.internal.Poller;

/**
 * All that a channel knows of threads and time, so that a test can step it on virtual time. On the
 * loop, unless a method says otherwise.
 */
public interface Loop extends Poller {
  /** Any thread. */
  long nowNs();

  /** Runs {@code task} on the loop, no sooner than {@code delayNs} from now. */
  Timer schedule(long delayNs, Runnable task);

  /** Runs work that may block on another thread. */
  void offLoop(Runnable work);

  /** Polls and flushes {@code source} until it has been idle for a while, and then arms it. */
  void activate(Source source);

  /** A hint that a message has gone to a handler, whose answer is likely to follow. */
  default void onDelivery() {}

  /** The Akka dispatcher that runs actors on this loop. Any thread. */
  String dispatcherId();

  /** A scheduled task. */
  interface Timer {
    Timer NONE = () -> {};

    void cancel();
  }
}
