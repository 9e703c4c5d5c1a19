package io.tensorferry.actors.internal.requests;

import io.tensorferry.actors.internal.loop.Loop;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import org.jspecify.annotations.Nullable;

/** For how long one request is still wanted, at its asker or its receiver. Safe on any thread. */
public final class Deadline {
  /** The time left to a request that has no deadline. */
  public static final long NONE = Long.MAX_VALUE;

  private final long startNs = System.nanoTime();
  private final long timeoutNs;

  /** Null at the asker. */
  private final @Nullable OwedReplies owner;

  /** The number of the request's message. */
  final long number;

  /** On the loop. */
  Loop.Timer timer = Loop.Timer.NONE;

  private volatile boolean cancelled;
  private volatile boolean answered;
  private volatile @Nullable CompletableFuture<Void> watchers;

  /** An asker's deadline, this long from now. */
  public Deadline(long timeoutNs) {
    this(timeoutNs, null, -1);
  }

  Deadline(long timeoutNs, @Nullable OwedReplies owner, long number) {
    this.timeoutNs = timeoutNs;
    this.owner = owner;
    this.number = number;
  }

  /** Zero once the request is cancelled. One that has had its reply is only data, and has none. */
  public long leftNs() {
    if (answered) {
      return NONE;
    }
    if (cancelled || (owner != null && owner.hasEnded())) {
      return 0;
    }
    return timeoutNs == NONE ? NONE : Math.max(0, timeoutNs - (System.nanoTime() - startNs));
  }

  public boolean isOver() {
    return leftNs() == 0;
  }

  /** Only a request that somebody watches has a timer. */
  public synchronized CompletionStage<Void> whenOver() {
    CompletableFuture<Void> over = watchers;
    if (over == null) {
      over = new CompletableFuture<>();
      watchers = over;
      if (isOver() || (owner != null && !owner.watch(this))) {
        over.complete(null);
      }
    }
    return over.minimalCompletionStage();
  }

  /** Returns what its watchers wait for, if it has any. */
  @Nullable CompletableFuture<Void> cancel() {
    cancelled = true;
    return watchers;
  }

  boolean isAnswered() {
    return answered;
  }

  void onReply() {
    answered = !isOver();
  }
}
