package io.tensorferry.tensors.internal;

import static java.util.Objects.requireNonNull;

import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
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

  /** A message that takes over the payload's references. */
  public abstract TensorMessage message(Payload payload);
}
