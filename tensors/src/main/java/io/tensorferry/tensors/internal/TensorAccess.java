package io.tensorferry.tensors.internal;

import io.tensorferry.tensors.DeviceFault;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tensors.internal.payload.TensorBridge;
import java.lang.invoke.MethodHandles;

/** Hands other modules the {@link TensorBridge}, which no public class may show. */
public final class TensorAccess {
  private static final TensorBridge<TensorPool, Tensor, TensorMessage, TensorDevice, DeviceFault>
      BRIDGE = find();

  private TensorAccess() {}

  public static TensorBridge<TensorPool, Tensor, TensorMessage, TensorDevice, DeviceFault> get() {
    return BRIDGE;
  }

  @SuppressWarnings("unchecked")
  private static TensorBridge<TensorPool, Tensor, TensorMessage, TensorDevice, DeviceFault> find() {
    try {
      var inside = MethodHandles.privateLookupIn(Tensor.class, MethodHandles.lookup());
      return (TensorBridge<TensorPool, Tensor, TensorMessage, TensorDevice, DeviceFault>)
          inside.findStaticVarHandle(Tensor.class, "BRIDGE", TensorBridge.class).get();
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }
}
