package io.tensorferry.examples.blocking;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;

/** Sends one tensor from a plain {@code main}. */
public final class BlockingSender {
  private BlockingSender() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    try (BlockingTensorferry ferry = BlockingTensorferry.create();
        BlockingChannel channel = ferry.connect(Endpoint.parse(args[0]))) {
      Tensor weights = ferry.pool().copyOf(new float[] {1, 2, 3, 4, 5, 6}, 2, 3);
      channel.send(TensorMessage.of("weights", weights));
    } // Closing waits for the delivery, and throws if there was none.
    System.out.println("delivered");
  }
}
