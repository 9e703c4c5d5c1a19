package io.tensorferry.tensors.internal.payload;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.memory.Memory;
import org.jspecify.annotations.Nullable;

/**
 * What other modules need of the public tensor classes and users do not. Those classes are type
 * parameters, since they use this package.
 *
 * @param <P> the pool
 * @param <T> a tensor
 * @param <M> a message
 * @param <D> a device
 * @param <F> a device's fault
 */
public interface TensorBridge<P, T, M, D, F> {
  /** A pool that its users cannot close. */
  P borrowedPool(Allocator allocator);

  Allocator allocator(P pool);

  /**
   * Holds a message's memory, whatever then happens to the message.
   *
   * @throws IllegalStateException if the message or one of its tensors is closed
   */
  Payload pin(M message);

  /** A tensor over all of that memory, which is released with the last handle. */
  T wrap(Memory memory, TensorSpec spec);

  /** Null for the host. */
  @Nullable Gpu gpu(D device);

  D device(Gpu gpu);

  F fault(Gpu gpu, long address, int reasonBits);

  /** A message that takes over the payload's references. */
  M message(Payload payload);
}
