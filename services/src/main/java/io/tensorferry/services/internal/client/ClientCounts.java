package io.tensorferry.services.internal.client;

import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** What a client has done so far. Safe on any thread. */
public final class ClientCounts {
  public final LongAdder replies = new LongAdder();
  public final LongAdder replyNs = new LongAdder();
  public final LongAdder cancelled = new LongAdder();
  public final Map<Code, LongAdder> failures = new EnumMap<>(Code.class);
  public final LongAdder retries = new LongAdder();
  public final LongAdder setAside = new LongAdder();

  ClientCounts() {
    for (Code code : Code.values()) {
      failures.put(code, new LongAdder());
    }
  }

  void onEnd(@Nullable Throwable failure, long tookNs) {
    if (failure == null) {
      replies.increment();
      replyNs.add(tookNs);
    } else if (failure instanceof RequestFailedException failed) {
      failures.getOrDefault(failed.code(), cancelled).increment();
    } else if (failure instanceof TimeoutException) {
      failures.getOrDefault(Code.DEADLINE, cancelled).increment();
    } else {
      cancelled.increment();
    }
  }
}
