package io.tensorferry.examples.streams;

import akka.Done;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import akka.japi.Pair;
import akka.stream.javadsl.Flow;
import akka.stream.javadsl.Keep;
import akka.stream.javadsl.Sink;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.streams.TensorStreams;
import io.tensorferry.tensors.TensorMessage;
import java.nio.FloatBuffer;
import java.util.concurrent.CompletionStage;

/** Doubles every value of every batch, and sends the same memory back. */
public final class Scaler {
  private Scaler() {}

  public static void main(String[] args) {
    ActorSystem<Void> system = ActorSystem.create(Behaviors.empty(), "scaler");
    try {
      Flow<TensorMessage, TensorMessage, ?> scaling = Flow.fromFunction(Scaler::scale);
      Pair<CompletionStage<Endpoint>, CompletionStage<Done>> server =
          TensorStreams.listen(system, Endpoint.parse(args[0]))
              .take(1) // A real server would run on, and recover from each client's failure.
              .mapAsyncUnordered(64, client -> client.flow().join(scaling).run(system))
              .toMat(Sink.ignore(), Keep.both())
              .run(system);
      Programs.announce(server.first().toCompletableFuture().join());
      server.second().toCompletableFuture().join();
      System.out.println("served one stream to its end");
      Programs.checkNothingLeaked(Tensorferry.get(system).pool());
    } finally {
      system.terminate();
    }
  }

  private static TensorMessage scale(TensorMessage batch) {
    FloatBuffer values = batch.tensor("values").floats();
    for (int i = 0; i < values.limit(); i++) {
      values.put(i, 2 * values.get(i));
    }
    return batch;
  }
}
