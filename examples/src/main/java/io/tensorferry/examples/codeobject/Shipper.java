package io.tensorferry.examples.codeobject;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;

/** Builds a code object for the peer's GPU, and sends it and then its weights. Needs no GPU. */
public final class Shipper {
  private Shipper() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    try (BlockingTensorferry ferry = BlockingTensorferry.create();
        BlockingChannel channel = ferry.connect(Endpoint.parse(args[0]))) {
      byte[] code;
      try (TensorMessage request = channel.receive().orElseThrow()) {
        code = Layer.compileFor(request.metadata().getOrDefault("target", ""));
      }
      channel.send(TensorMessage.of("code", ferry.pool().copyOf(code, code.length)));

      // A tensor is named after the variable that it is for.
      Tensor weights = ferry.pool().copyOf(Layer.weights(), Layer.WIDTH, Layer.WIDTH);
      channel.send(TensorMessage.of("weights", weights));
    }
    System.out.println("delivered the code and its weights");
  }
}
