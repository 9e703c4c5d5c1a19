package io.tensorferry.tensors;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.payload.TensorBridge;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.memory.Memory;
import org.jspecify.annotations.Nullable;

/** Opens this package to the other modules, without adding to the public API. */
final class TensorInternals
    implements TensorBridge<TensorPool, Tensor, TensorMessage, TensorDevice, DeviceFault> {
  @Override
  public TensorPool borrowedPool(Allocator allocator) {
    return new TensorPool(allocator, false);
  }

  @Override
  public Allocator allocator(TensorPool pool) {
    return pool.allocator;
  }

  @Override
  public Tensor wrap(Memory memory, TensorSpec spec) {
    return Tensor.over(memory, spec);
  }

  @Override
  public @Nullable Gpu gpu(TensorDevice device) {
    return device.gpu;
  }

  @Override
  public TensorDevice device(Gpu gpu) {
    return TensorDevice.of(gpu);
  }

  @Override
  public DeviceFault fault(Gpu gpu, long address, int reasonBits) {
    return new DeviceFault(TensorDevice.of(gpu), address, reasonBits);
  }

  @Override
  public Payload pin(TensorMessage message) {
    return message.pin();
  }

  @Override
  public TensorMessage message(Payload payload) {
    Descriptor descriptor = payload.descriptor();
    Tensor[] tensors = new Tensor[descriptor.count()];
    for (int i = 0; i < tensors.length; i++) {
      tensors[i] = new Tensor(descriptor.spec(i), payload.extent(i));
    }
    return new TensorMessage(descriptor, tensors, payload.anchor());
  }
}
