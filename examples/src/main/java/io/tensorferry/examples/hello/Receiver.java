package io.tensorferry.examples.hello;

import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.util.Arrays;

/** Prints what arrives, until the first sender closes its channel. */
public final class Receiver {
  private Receiver() {}

  public static void main(String[] args) {
    Programs.run(
        Behaviors.<Channel.Event>setup(context -> receive(context, Endpoint.parse(args[0]))));
  }

  static Behavior<Channel.Event> receive(ActorContext<Channel.Event> context, Endpoint at) {
    Programs.announce(Tensorferry.get(context.getSystem()).listen(at, context.getSelf()));
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Received.class, Receiver::onReceived)
        .onMessage(Channel.Closed.class, closed -> Behaviors.stopped())
        .build();
  }

  static Behavior<Channel.Event> onReceived(Channel.Received received) {
    try (TensorMessage message = received.message()) { // Closing it makes room for more.
      print(message.tensor("weights"));
    }
    return Behaviors.same();
  }

  private static void print(Tensor weights) {
    float[] values = weights.toFloatArray();
    System.out.println("received " + weights.spec() + " " + Arrays.toString(values));
  }
}
