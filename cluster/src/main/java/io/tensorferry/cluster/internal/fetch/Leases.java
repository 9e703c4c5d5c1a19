package io.tensorferry.cluster.internal.fetch;

import io.tensorferry.actors.internal.akka.Timeouts;
import io.tensorferry.cluster.internal.members.LocalMember;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** The messages that this member holds for others. */
public final class Leases {
  private final LocalMember local;
  private final Map<String, LeasedMessage> open = new ConcurrentHashMap<>();

  public Leases(LocalMember local) {
    this.local = local;
    local.onTermination(() -> open.values().forEach(LeasedMessage::close));
  }

  public LeasedMessage open(TensorMessage message, Duration duration) {
    Timeouts.check(duration);
    String id = LocalMember.randomId();
    // Kept, or a received message would hold up its channel for as long as the lease lasts.
    LeasedMessage lease = new LeasedMessage(local, this, id, LeasedMessage.share(message).keep());
    message.close();
    open.put(id, lease);
    lease.expireAfter(duration);
    return lease;
  }

  void forget(String id) {
    open.remove(id);
  }

  /** New handles to what a fetch asks for, or null if there is no such lease. */
  @Nullable TensorMessage handlesFor(FetchRequest fetch) {
    LeasedMessage lease = open.get(fetch.id());
    return lease == null ? null : lease.handlesTo(fetch.rows());
  }
}
