package io.tensorferry.examples.replicas;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.services.ServiceMethod;
import io.tensorferry.services.ServiceServer;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;

/** One replica. It scores rows of features until it is told to stop, and then drains. */
public final class Scorer {
  static final int FEATURES = 4;

  private Scorer() {}

  public static void main(String[] args) throws Exception {
    CountDownLatch stopping = new CountDownLatch(1);
    BlockingTensorferry ferry = BlockingTensorferry.create();
    ServiceMethod score = ServiceMethod.blocking(batch -> score(ferry.pool(), batch));
    try (ferry;
        ServiceServer server =
            ServiceServer.builder(ferry.system())
                .method("score", score.batched(32, Duration.ofMillis(1)))
                .method("stop", ServiceMethod.blocking(request -> stop(stopping, request)))
                .listen(Endpoint.parse(args[0]))
                .join()) {
      Programs.announce(server.endpoint());
      stopping.await();
    } // Closing tells the clients to call elsewhere, and answers what they have sent.
    System.out.println("drained");
    Programs.checkNothingLeaked(ferry.pool());
  }

  /** The model: each row's sum. */
  private static TensorMessage score(TensorPool pool, TensorMessage batch) {
    FloatBuffer features = batch.tensor("features").floats();
    float[] scores = new float[features.limit() / FEATURES];
    for (int i = 0; i < features.limit(); i++) {
      scores[i / FEATURES] += features.get(i);
    }
    Tensor result = pool.copyOf(scores, scores.length);
    return TensorMessage.of("scores", result);
  }

  private static TensorMessage stop(CountDownLatch stopping, TensorMessage request) {
    stopping.countDown();
    return request;
  }
}
