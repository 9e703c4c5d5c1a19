package io.tensorferry.examples.versions;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.versions.Subscriber;
import io.tensorferry.versions.Version;
import java.io.IOException;
import java.nio.FloatBuffer;

/** Follows the trainer's model, and predicts with each version that it gets. */
public final class JvmReplica {
  static final int LAST = 5;

  private JvmReplica() {}

  public static void main(String[] args) throws IOException {
    try (BlockingTensorferry ferry = BlockingTensorferry.create();
        Subscriber policy = Subscriber.follow(ferry.system(), Endpoint.parse(args[0]), "policy")) {
      Version seen = null;
      while (seen == null || seen.number() != LAST) {
        try (Version version = policy.next(seen).join()) {
          System.out.printf(
              "jvm replica: version %d, which predicts %.4f%n",
              version.number(), predict(version.tensors()));
          seen = version;
        }
      }
    }
  }

  /** The layer's first output, for an input of ones. */
  private static float predict(TensorMessage model) {
    FloatBuffer row = model.tensor("weight").floats(0, (int) model.tensor("weight").shape()[1]);
    float sum = model.tensor("bias").floats().get(0);
    while (row.hasRemaining()) {
      sum += row.get();
    }
    return sum;
  }
}
