package io.tensorferry.cluster.internal.fetch;

import akka.actor.Cancellable;
import io.tensorferry.actors.internal.akka.Timeouts;
import io.tensorferry.cluster.internal.members.LocalMember;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** A message that this member holds for others, until its time is up. Safe on any thread. */
public final class LeasedMessage {
  private final LocalMember local;
  private final Leases leases;
  private final String id;
  private final TensorMessage message;

  private long expiryNs;
  private @Nullable Cancellable timer;

  LeasedMessage(LocalMember local, Leases leases, String id, TensorMessage message) {
    this.local = local;
    this.leases = leases;
    this.id = id;
    this.message = message;
  }

  public String id() {
    return id;
  }

  /** False if it has ended already. */
  public synchronized boolean renew(Duration duration) {
    Timeouts.check(duration);
    if (!isOpen()) {
      return false;
    }
    expireAfter(duration);
    return true;
  }

  public synchronized boolean isOpen() {
    // The clock decides, since a timer may fire late.
    return message.isOpen() && System.nanoTime() - expiryNs < 0;
  }

  public synchronized void close() {
    leases.forget(id);
    message.close();
    if (timer != null) {
      timer.cancel();
    }
  }

  @Override
  public String toString() {
    return message.toString();
  }

  synchronized void expireAfter(Duration duration) {
    expiryNs = System.nanoTime() + duration.toNanos();
    if (timer != null) {
      timer.cancel();
    }
    long dueNs = expiryNs;
    timer = local.after(duration, () -> expire(dueNs));
  }

  /** New handles to the rows, or with none to the whole message. Null if the lease has ended. */
  synchronized @Nullable TensorMessage handlesTo(@Nullable Rows rows) {
    if (!isOpen()) {
      return null;
    }
    return rows == null ? share(message) : rows.cut(message);
  }

  /** New handles to all of a message's memory. */
  static TensorMessage share(TensorMessage message) {
    return TensorAccess.get().message(TensorAccess.get().pin(message));
  }

  private synchronized void expire(long dueNs) {
    if (dueNs == expiryNs) {
      close();
    }
  }
}
