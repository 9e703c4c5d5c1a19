package io.tensorferry.examples.codeobject;

import static io.tensorferry.examples.Programs.check;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.gpu.HsaModule;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.util.Arrays;

/** Loads the code object that it is sent, and receives the weights straight into its variable. */
public final class GpuServer {
  private GpuServer() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    TensorDevice gpu = TensorDevice.named("hsa:0");
    try (BlockingTensorferry ferry = BlockingTensorferry.create()) {
      ChannelSettings offers = ferry.settings().withReceiveMode(ReceiveMode.OFFERS);
      try (BlockingListener listener = ferry.listen(Endpoint.parse(args[0]), offers)) {
        Programs.announce(listener.endpoint());
        try (BlockingChannel channel = listener.accept()) {
          channel.send(TensorMessage.builder().metadata("target", HsaModule.targetOf(gpu)).build());
          try (HsaModule module = HsaModule.load(gpu, receiveCode(channel))) {
            describe(module);
            receiveWeights(channel, module);
            verify(module);
          }
          check(channel.receive().isEmpty(), "the sender had more to send");
        }
      }
      Programs.checkNothingLeaked(ferry.pool());
    }
  }

  private static byte[] receiveCode(BlockingChannel channel)
      throws IOException, InterruptedException {
    channel.async().nextOffer().join().orElseThrow().acceptIntoPool();
    try (TensorMessage message = channel.receive().orElseThrow()) {
      return message.tensor("code").toByteArray();
    }
  }

  private static void receiveWeights(BlockingChannel channel, HsaModule module)
      throws IOException, InterruptedException {
    Channel.Offer offer = channel.async().nextOffer().join().orElseThrow();
    TensorMessage.Builder variables = TensorMessage.builder();
    offer
        .specs()
        .forEach(
            (name, spec) -> variables.add(name, module.tensor(name, spec.dtype(), spec.shape())));
    offer.accept(variables.build());
    channel.receive().orElseThrow().close(); // Kernels can see the weights now.
  }

  private static void describe(HsaModule module) {
    System.out.printf("loaded code for %s on %s%n", module.target(), module.device());
    HsaModule.Kernel kernel = module.kernel("layer");
    System.out.printf(
        "kernel layer: object 0x%x, %d SGPRs, %d VGPRs, %d bytes of arguments%n",
        kernel.kernelObject(),
        kernel.sgprCount(),
        kernel.vgprCount(),
        kernel.kernargSegmentBytes());
    HsaModule.Variable weights = module.variable("weights");
    System.out.printf(
        "variable weights: address 0x%x, %d bytes%n", weights.address(), weights.byteSize());
  }

  private static void verify(HsaModule module) {
    try (Tensor variable = module.tensor("weights", DType.F32, Layer.WIDTH, Layer.WIDTH)) {
      float[] values = variable.toFloatArray();
      check(Arrays.equals(values, Layer.weights()), "the weights differ");
      System.out.println("the variable holds all " + values.length + " weights");
    }
  }
}
