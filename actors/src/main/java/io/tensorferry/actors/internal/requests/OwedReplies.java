package io.tensorferry.actors.internal.requests;

import io.tensorferry.protocol.internal.Descriptor;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * The requests that a handler has been given and has yet to reply to, for a shutdown to wait on. On
 * the loop.
 */
public final class OwedReplies {
  /** A handler may never reply, so only this many of the newest are kept. */
  private static final int MAX_REQUESTS = 4096;

  private static final int MAX_ID_LENGTH = 64;

  /** The number of each request's message, oldest first. */
  private final Map<Object, Long> owed = new LinkedHashMap<>();

  public void onDelivered(Descriptor message, long number) {
    String id = message.metadata().isEmpty() ? null : message.metadata().get(Metadata.REQUEST);
    if (id != null && owed.putIfAbsent(key(id), number) == null && owed.size() > MAX_REQUESTS) {
      owed.remove(owed.keySet().iterator().next());
    }
  }

  public void onSend(Descriptor message) {
    String id = owed.isEmpty() ? null : message.metadata().get(Metadata.REPLY);
    if (id != null) {
      owed.remove(key(id));
    }
  }

  /** Whether any of the first {@code count} messages is owed a reply. */
  public boolean anyAmong(long count) {
    return !owed.isEmpty() && owed.values().iterator().next() < count;
  }

  // The peer chooses an id's length.
  private static Object key(String id) {
    return id.length() <= MAX_ID_LENGTH ? id : id.hashCode();
  }
}
