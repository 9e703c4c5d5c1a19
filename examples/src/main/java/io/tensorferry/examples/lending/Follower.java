package io.tensorferry.examples.lending;

import static io.tensorferry.examples.Programs.check;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.util.Optional;

/** Holds one version until the next has arrived whole. */
public final class Follower {
  private Follower() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    try (BlockingTensorferry ferry = BlockingTensorferry.create();
        BlockingListener listener =
            ferry.listen(Endpoint.parse(args[0]), ferry.settings().withBudget(1 << 20))) {
      Programs.announce(listener.endpoint());
      try (BlockingChannel channel = listener.accept()) {
        follow(channel);
      }
      Programs.checkNothingLeaked(ferry.pool());
    }
  }

  private static void follow(BlockingChannel channel) throws IOException, InterruptedException {
    Optional<TensorMessage> current = channel.receive();
    for (int version = 1; current.isPresent(); version++) {
      // Without keep(), this version would fill the budget, and the next could never arrive.
      try (TensorMessage model = current.get().keep()) {
        serve(model, version);
        current = channel.receive();
      }
    }
  }

  private static void serve(TensorMessage model, int version) {
    FloatBuffer parameters = model.tensor("w").floats();
    for (int i = 0; i < Publisher.PARAMETERS; i++) {
      check(Float.compare(parameters.get(), Publisher.parameter(version, i)) == 0, "wrong value");
    }
    System.out.println("serving version " + version);
  }
}
