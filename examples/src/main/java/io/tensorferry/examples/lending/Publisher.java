package io.tensorferry.examples.lending;

import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.examples.Programs;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Rewrites one tensor for each version, once every replica is done with the last. */
public final class Publisher {
  static final int PARAMETERS = 1 << 20;
  private static final int VERSIONS = 3;
  private static final Duration DEADLINE = Duration.ofMinutes(1);

  private Publisher() {}

  public static void main(String[] args) {
    ActorSystem<Void> system = ActorSystem.create(Behaviors.empty(), "publisher");
    try {
      TensorPool pool = Tensorferry.get(system).pool();
      List<AsyncChannel> replicas = new ArrayList<>();
      for (String address : args) {
        replicas.add(AsyncChannel.connect(system, Endpoint.parse(address)).join());
      }
      try (TensorMessage model =
          TensorMessage.of("w", pool.allocateUninitialized(DType.F32, PARAMETERS))) {
        for (int version = 1; version <= VERSIONS; version++) {
          train(model.tensor("w").floats(), version);
          publish(model, replicas).join();
          System.out.println("version " + version + " is on " + replicas.size() + " replicas");
        }
      }
      replicas.forEach(replica -> replica.close().toCompletableFuture().join());
      Programs.checkNothingLeaked(pool);
    } finally {
      system.terminate();
    }
  }

  /** Completes when no channel reads the model any more. */
  static CompletableFuture<Void> publish(TensorMessage model, List<AsyncChannel> replicas) {
    return CompletableFuture.allOf(
        replicas.stream()
            .map(replica -> replica.lend(model, send -> send.confirmDelivery().within(DEADLINE)))
            .map(transfer -> transfer.result().toCompletableFuture())
            .toArray(CompletableFuture<?>[]::new));
  }

  static float parameter(int version, int index) {
    return (float) version * PARAMETERS + index;
  }

  private static void train(FloatBuffer parameters, int version) {
    for (int i = 0; i < PARAMETERS; i++) {
      parameters.put(parameter(version, i));
    }
  }
}
