package io.tensorferry.actors.internal.requests;

import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.protocol.internal.Descriptor;
import java.util.HashSet;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The requests that have arrived on a channel and have yet to be replied to, for a cancel to find
 * and a shutdown to wait on. On the loop.
 */
public final class OwedReplies {
  /** A handler may never reply, so only this many of the newest are kept. */
  private static final int MAX_REQUESTS = 16_384;

  private static final int MAX_ID_LENGTH = 64;

  /** Over 30 years, and far from overflowing in nanoseconds. */
  private static final int MAX_TIMEOUT_DIGITS = 12;

  private final Loop loop;

  /** Oldest first. */
  private final Map<Object, Deadline> owed = new LinkedHashMap<>();

  private final Set<Deadline> watched = new HashSet<>();
  private volatile boolean ended;

  public OwedReplies(Loop loop) {
    this.loop = loop;
  }

  /**
   * Starts a request's clock, and returns the descriptor that its handler sees. That states no
   * time, which would be stale by the time that anybody read or copied it.
   */
  public Descriptor onArrived(Descriptor message, long number) {
    Map<String, String> metadata = message.metadata();
    String id = metadata.isEmpty() ? null : metadata.get(Metadata.REQUEST);
    if (id == null) {
      return message;
    }
    Deadline deadline = new Deadline(timeoutNs(metadata.get(Metadata.TIMEOUT)), this, number);
    if (owed.putIfAbsent(key(id), deadline) == null && owed.size() > MAX_REQUESTS) {
      owed.remove(owed.keySet().iterator().next());
    }
    return message.withMetadata(
        new RequestMetadata(new LinkedHashMap<>(metadata), deadline, Deadline.NONE));
  }

  /** The message will not be delivered. */
  public void onDropped(Descriptor message) {
    if (message.metadata() instanceof RequestMetadata request) {
      owed.remove(key(request.getOrDefault(Metadata.REQUEST, "")), request.deadline);
    }
  }

  public void onCancel(String id) {
    Deadline request = owed.remove(key(id));
    if (request != null) {
      cancel(request);
    }
  }

  public void onSend(Descriptor message) {
    String id = owed.isEmpty() ? null : message.metadata().get(Metadata.REPLY);
    Deadline request = id == null ? null : owed.remove(key(id));
    if (request != null) {
      request.onReply();
      if (!watched.isEmpty() && !request.isOver()) {
        unwatch(request);
      }
    }
  }

  /** Whether any of the first {@code count} messages is owed a reply that is still wanted. */
  public boolean anyAmong(long count) {
    for (Iterator<Deadline> requests = owed.values().iterator(); requests.hasNext(); ) {
      Deadline oldest = requests.next();
      if (!oldest.isOver()) {
        return oldest.number < count;
      }
      requests.remove();
    }
    return false;
  }

  /** Cancels every request, since no reply can be sent any more. */
  public void end() {
    ended = true;
    owed.clear();
    List.copyOf(watched).forEach(this::cancel);
  }

  /** Any thread. */
  boolean hasEnded() {
    return ended;
  }

  /** Has the request's watchers told when it is over, unless the loop has stopped. Any thread. */
  boolean watch(Deadline request) {
    try {
      loop.execute(() -> arm(request));
      return true;
    } catch (RejectedExecutionException terminated) {
      return false;
    }
  }

  private void arm(Deadline request) {
    long leftNs = request.leftNs();
    if (leftNs == 0) {
      cancel(request);
    } else if (!request.isAnswered()) {
      watched.add(request);
      if (leftNs != Deadline.NONE) {
        request.timer = loop.schedule(leftNs, () -> cancel(request));
      }
    }
  }

  private void cancel(Deadline request) {
    unwatch(request);
    CompletableFuture<Void> watchers = request.cancel();
    if (watchers != null) {
      loop.offLoop(() -> watchers.complete(null));
    }
  }

  private void unwatch(Deadline request) {
    watched.remove(request);
    request.timer.cancel();
  }

  private static long timeoutNs(@Nullable String millis) {
    if (millis == null || millis.isEmpty() || millis.length() > MAX_TIMEOUT_DIGITS) {
      return Deadline.NONE;
    }
    for (int i = 0; i < millis.length(); i++) {
      if (millis.charAt(i) < '0' || millis.charAt(i) > '9') {
        return Deadline.NONE;
      }
    }
    return TimeUnit.MILLISECONDS.toNanos(Long.parseLong(millis));
  }

  // The peer chooses an id's length.
  private static Object key(String id) {
    return id.length() <= MAX_ID_LENGTH ? id : id.hashCode();
  }
}
