package io.tensorferry.examples.blocking;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.util.Arrays;

/** Prints what one sender sends, from a plain {@code main}. */
public final class BlockingReceiver {
  private BlockingReceiver() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    try (BlockingTensorferry ferry = BlockingTensorferry.create();
        BlockingListener listener = ferry.listen(Endpoint.parse(args[0]))) {
      Programs.announce(listener.endpoint());
      try (BlockingChannel channel = listener.accept()) {
        for (var next = channel.receive(); next.isPresent(); next = channel.receive()) {
          try (TensorMessage message = next.get()) {
            print(message.tensor("weights"));
          } catch (RuntimeException e) {
            channel.abort(e.toString()); // Or the sender would see an orderly close.
            throw e;
          }
        }
      }
      Programs.checkNothingLeaked(ferry.pool());
    }
  }

  private static void print(Tensor weights) {
    float[] values = weights.toFloatArray();
    System.out.println("received " + weights.spec() + " " + Arrays.toString(values));
  }
}
