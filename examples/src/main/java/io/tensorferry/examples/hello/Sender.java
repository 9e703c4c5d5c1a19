package io.tensorferry.examples.hello;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;

/** Gives one tensor to a channel, and closes it. */
public final class Sender {
  private Sender() {}

  public static void main(String[] args) {
    Programs.run(Behaviors.<Channel.Event>setup(context -> send(context, Endpoint.parse(args[0]))));
  }

  static Behavior<Channel.Event> send(ActorContext<Channel.Event> context, Endpoint to) {
    Tensorferry ferry = Tensorferry.get(context.getSystem());
    ActorRef<Channel.Command> channel = ferry.connect(to, context.getSelf());
    Tensor weights = ferry.pool().copyOf(new float[] {1, 2, 3, 4, 5, 6}, 2, 3);
    channel.tell(Channel.send(TensorMessage.of("weights", weights))); // The channel frees it.
    channel.tell(Channel.close());
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Closed.class, closed -> Behaviors.stopped(() -> report(closed)))
        .build();
  }

  private static void report(Channel.Closed closed) {
    System.out.println("delivered: " + closed.succeeded());
    System.out.println(closed.reason().message());
  }
}
