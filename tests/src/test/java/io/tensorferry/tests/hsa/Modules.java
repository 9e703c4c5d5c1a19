package io.tensorferry.tests.hsa;

import static io.tensorferry.tests.hsa.KfdStandIn.hooks;

import io.tensorferry.gpu.HsaModule;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tests.codeobject.Llvm;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Code objects for the stand-in's GPUs, and views of what is loaded there. */
final class Modules {
  static final TensorDevice GFX900 = TensorDevice.named("hsa:0");
  static final TensorDevice GFX906 = TensorDevice.named("hsa:1");

  private Modules() {}

  static byte[] build(Path folder, String source, TensorDevice device, int version)
      throws IOException {
    return Files.readAllBytes(Llvm.build(folder, source, HsaModule.targetOf(device), version));
  }

  /** An object whose one variable, {@code weights}, has that many zero bytes. */
  static byte[] withWeights(Path folder, long bytes, TensorDevice device) throws IOException {
    String source = "__attribute__((visibility(\"protected\"))) global char weights[%s];";
    return build(folder, source.formatted(bytes), device, 4);
  }

  static ByteBuffer read(HsaModule module, String name) {
    try (Tensor variable = module.tensor(name, DType.U8, module.variable(name).byteSize())) {
      return ByteBuffer.wrap(Bytes.of(variable)).order(ByteOrder.LITTLE_ENDIAN);
    }
  }

  /** What the driver has handed out: blocks, and then bytes of each node. */
  static List<Long> held() {
    return List.of(
        (long) hooks().kfd_stand_in_live_blocks(),
        hooks().kfd_stand_in_used_bytes(0),
        hooks().kfd_stand_in_used_bytes(1),
        hooks().kfd_stand_in_used_bytes(2));
  }

  static long heldOn(TensorDevice device) {
    return hooks().kfd_stand_in_used_bytes(KfdStandIn.nodeOf(device));
  }
}
