package io.tensorferry.tensors.internal;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.DeviceFault;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.memory.Memory;
import java.lang.invoke.MethodHandles;
import org.jspecify.annotations.Nullable;

/** What the channel needs of the public tensor classes and users do not. */
public abstract class TensorAccess {
  private static volatile @Nullable TensorAccess installed;

  protected TensorAccess() {}

  /** Called by {@link Tensor} as it is initialized. */
  public static void install(TensorAccess access) {
    installed = access;
  }

  public static TensorAccess get() {
    try {
      MethodHandles.lookup().ensureInitialized(Tensor.class);
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
    return requireNonNull(installed);
  }

  /** A pool that its users cannot close. */
  public abstract TensorPool borrowedPool(Allocator allocator);

  public abstract Allocator allocator(TensorPool pool);

  /**
   * Holds a message's memory, whatever then happens to the message.
   *
   * @throws IllegalStateException if the message or one of its tensors is closed
   */
  public abstract Payload pin(TensorMessage message);

  /** A tensor over all of that memory, which is released with the last handle. */
  public abstract Tensor wrap(Memory memory, TensorSpec spec);

  /** Null for the host. */
  public abstract @Nullable Gpu gpu(TensorDevice device);

  public abstract TensorDevice device(Gpu gpu);

  public abstract DeviceFault fault(Gpu gpu, long address, int reasonBits);

  /** A message that takes over the payload's references. */
  public abstract TensorMessage message(Payload payload);
}
