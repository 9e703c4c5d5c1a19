package io.tensorferry.actors.internal.requests;

import io.tensorferry.protocol.internal.Descriptor;
import java.util.AbstractMap;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * A request's metadata, with which its {@link Deadline} goes wherever the message goes. Other
 * messages have a plain map, and so pay one test of a class. Unmodifiable.
 */
public final class RequestMetadata extends AbstractMap<String, String> {
  private static final long NS_PER_MS = 1_000_000;

  public final Deadline deadline;

  private final Map<String, String> entries;

  /** The time left that the entries state, or {@link Deadline#NONE}. */
  private final long statedMs;

  /** Takes over the entries, and has them state that time left. */
  public RequestMetadata(Map<String, String> entries, Deadline deadline, long leftNs) {
    this.deadline = deadline;
    statedMs = millis(leftNs);
    if (leftNs == Deadline.NONE) {
      entries.remove(Metadata.TIMEOUT);
    } else {
      entries.put(Metadata.TIMEOUT, Long.toString(statedMs));
    }
    this.entries = Collections.unmodifiableMap(entries);
  }

  /** The deadline of a request that was asked or received here, or else null. */
  public static @Nullable Deadline deadlineOf(Map<String, String> metadata) {
    return metadata instanceof RequestMetadata request ? request.deadline : null;
  }

  /** A request's descriptor as it goes on the wire with this much time left. */
  public static Descriptor stating(Descriptor descriptor, long leftNs) {
    RequestMetadata request = (RequestMetadata) descriptor.metadata();
    return request.statedMs == millis(leftNs)
        ? descriptor
        : descriptor.withMetadata(
            new RequestMetadata(new LinkedHashMap<>(request), request.deadline, leftNs));
  }

  // Upward, so that a receiver never gives up before its asker.
  private static long millis(long ns) {
    return ns == Deadline.NONE ? Deadline.NONE : (ns + NS_PER_MS - 1) / NS_PER_MS;
  }

  @Override
  public Set<Entry<String, String>> entrySet() {
    return entries.entrySet();
  }

  @Override
  public void forEach(BiConsumer<? super String, ? super String> action) {
    entries.forEach(action);
  }

  @Override
  public int size() {
    return entries.size();
  }

  @Override
  public @Nullable String get(@Nullable Object key) {
    return entries.get(key);
  }

  @Override
  public boolean containsKey(@Nullable Object key) {
    return entries.containsKey(key);
  }
}
