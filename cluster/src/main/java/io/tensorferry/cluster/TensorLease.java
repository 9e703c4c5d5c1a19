package io.tensorferry.cluster;

import io.tensorferry.cluster.internal.fetch.LeasedMessage;
import java.time.Duration;

/**
 * The owner's hold on a message that members can fetch. It ends when it is closed, when it expires
 * or with the actor system. A fetch that the owner has begun to answer keeps its memory and
 * finishes. Safe on any thread.
 */
public final class TensorLease implements AutoCloseable {
  private final TensorRef ref;
  private final LeasedMessage leased;

  TensorLease(TensorRef ref, LeasedMessage leased) {
    this.ref = ref;
    this.leased = leased;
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
  public boolean renew(Duration duration) {
    return leased.renew(duration);
  }

  /** False once it is closed or has expired. */
  public boolean isOpen() {
    return leased.isOpen();
  }

  /** Releases the tensors. Closing again does nothing. */
  @Override
  public void close() {
    leased.close();
  }

  @Override
  public String toString() {
    return "TensorLease(" + leased + ")";
  }
}
