package io.tensorferry.tensors.internal.pool;

/** A budget that pool memory is charged to. */
public interface Account {
  /** Gives a charge back. Called once per charge, on any thread. */
  void refund(long bytes);
}
