package io.tensorferry.examples.replicas;

import static io.tensorferry.examples.Programs.check;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.services.Replicas;
import io.tensorferry.services.ServiceClient;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Calls the replicas from several threads, checks every score, and stops them one by one. */
public final class Callers {
  private static final int CALLS_PER_REPLICA = 500;
  private static final Duration TIMEOUT = Duration.ofSeconds(30);

  private Callers() {}

  public static void main(String[] args) throws Exception {
    List<Endpoint> endpoints = Stream.of(args).map(Endpoint::parse).toList();
    int calls = CALLS_PER_REPLICA * endpoints.size();
    BlockingTensorferry ferry = BlockingTensorferry.create();
    ExecutorService threads = Executors.newFixedThreadPool(8);
    ServiceClient client = ServiceClient.create(ferry.system(), Replicas.of(endpoints));
    try (ferry;
        client) {
      ServiceClient scorer = client.method("score").idempotent();
      List<Future<Float>> scores =
          IntStream.range(0, calls)
              .<Callable<Float>>mapToObj(i -> () -> score(ferry, scorer, i))
              .map(threads::submit)
              .toList();
      for (int i = 0; i < calls; i++) {
        check(scores.get(i).get() == i + 6, "call " + i + " has a wrong score");
        if ((i + 1) % CALLS_PER_REPLICA == 0) {
          stop(ferry, endpoints.get(i / CALLS_PER_REPLICA));
        }
      }
    } finally {
      threads.shutdownNow();
    }
    System.out.println("checked " + calls + " scores");
    Programs.checkNothingLeaked(ferry.pool());
  }

  private static float score(BlockingTensorferry ferry, ServiceClient scorer, int id)
      throws Exception {
    Tensor row = ferry.pool().copyOf(new float[] {id, 1, 2, 3}, 1, Scorer.FEATURES);
    try (TensorMessage reply = scorer.callAndWait(TensorMessage.of("features", row), TIMEOUT)) {
      return reply.tensor("scores").floats().get(0);
    }
  }

  private static void stop(BlockingTensorferry ferry, Endpoint replica) throws Exception {
    try (ServiceClient client = ServiceClient.create(ferry.system(), Replicas.of(replica))) {
      client.method("stop").callAndWait(TensorMessage.of(Map.of()), TIMEOUT).close();
    }
  }
}
