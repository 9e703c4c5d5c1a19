package io.tensorferry.examples.streams;

import static io.tensorferry.examples.Programs.check;

import akka.Done;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import akka.japi.Pair;
import akka.stream.javadsl.Keep;
import akka.stream.javadsl.Sink;
import akka.stream.javadsl.Source;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.streams.TensorStreams;
import io.tensorferry.tensors.TensorMessage;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.concurrent.CompletionStage;

/** Sends batches through the {@link Scaler}, and checks every value that comes back. */
public final class Batches {
  private static final int BATCHES = 100;
  private static final int VALUES = 1 << 16;

  private Batches() {}

  public static void main(String[] args) {
    ActorSystem<Void> system = ActorSystem.create(Behaviors.empty(), "batches");
    try {
      Tensorferry ferry = Tensorferry.get(system);
      ChannelSettings settings = ferry.settings().withBudget(4 << 20);
      TensorStreams scaler = TensorStreams.connect(system, Endpoint.parse(args[0]), settings);
      Pair<CompletionStage<Done>, CompletionStage<Integer>> run =
          Source.range(0, BATCHES - 1)
              .map(number -> TensorMessage.of("values", ferry.pool().copyOf(filled(number))))
              .viaMat(scaler.flow(), Keep.right())
              .toMat(Sink.fold(0, Batches::checkAndClose), Keep.both())
              .run(system);
      run.first().toCompletableFuture().join();
      System.out.println("checked " + run.second().toCompletableFuture().join() + " batches");
      Programs.checkNothingLeaked(ferry.pool());
    } finally {
      system.terminate();
    }
  }

  private static int checkAndClose(int number, TensorMessage batch) {
    try (batch) {
      FloatBuffer expected = FloatBuffer.wrap(filled(2 * number));
      check(batch.tensor("values").floats().equals(expected), "batch " + number + " is wrong");
    }
    return number + 1;
  }

  private static float[] filled(int value) {
    float[] values = new float[VALUES];
    Arrays.fill(values, (float) value);
    return values;
  }
}
