package io.tensorferry.cluster;

import akka.actor.Cancellable;
import io.tensorferry.actors.internal.Timeouts;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * The owner's hold on a message that members can fetch. It ends when it is closed, when it expires
 * or with the actor system. A fetch that the owner has begun to answer keeps its memory and
 * finishes. Safe on any thread.
 */
public final class TensorLease implements AutoCloseable {
  private final Node node;
  private final Leases leases;
  private final TensorRef ref;
  private final TensorMessage message;

  private long expiryNs;
  private @Nullable Cancellable timer;

  TensorLease(Node node, Leases leases, TensorRef ref, TensorMessage message) {
    this.node = node;
    this.leases = leases;
    this.ref = ref;
    this.message = message;
  }

  public TensorRef ref() {
    return ref;
  }

  /**
   * Has the lease end that long from now.
   *
   * @return false if it has ended already
   * @throws IllegalArgumentException unless the duration is above 0 and at most 24 days
   */
  public synchronized boolean renew(Duration duration) {
    Timeouts.check(duration);
    if (!isOpen()) {
      return false;
    }
    expireAfter(duration);
    return true;
  }

  /** False once it is closed or has expired. */
  public synchronized boolean isOpen() {
    // The clock decides, since a timer may fire late.
    return message.isOpen() && System.nanoTime() - expiryNs < 0;
  }

  /** Releases the tensors. Closing again does nothing. */
  @Override
  public synchronized void close() {
    leases.forget(ref);
    message.close();
    if (timer != null) {
      timer.cancel();
    }
  }

  @Override
  public String toString() {
    return "TensorLease(" + message + ")";
  }

  synchronized void expireAfter(Duration duration) {
    expiryNs = System.nanoTime() + duration.toNanos();
    if (timer != null) {
      timer.cancel();
    }
    long dueNs = expiryNs;
    timer = node.after(duration, () -> expire(dueNs));
  }

  /** New handles to the rows, or with none to the whole message. Null if the lease has ended. */
  synchronized @Nullable TensorMessage share(@Nullable Rows rows) {
    if (!isOpen()) {
      return null;
    }
    return rows == null ? Cargo.share(message) : rows.cut(message);
  }

  private synchronized void expire(long dueNs) {
    if (dueNs == expiryNs) {
      close();
    }
  }
}
