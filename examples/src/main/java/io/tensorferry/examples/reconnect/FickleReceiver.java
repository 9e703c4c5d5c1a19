package io.tensorferry.examples.reconnect;

import static io.tensorferry.examples.Programs.check;

import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.TensorMessage;

/** Closes its channel after every tenth batch, as a server that is being redeployed would. */
public final class FickleReceiver {
  private int expected;

  private FickleReceiver() {}

  public static void main(String[] args) {
    Programs.run(
        Behaviors.<Channel.Event>setup(
            context -> new FickleReceiver().start(context, Endpoint.parse(args[0]))));
  }

  private Behavior<Channel.Event> start(ActorContext<Channel.Event> context, Endpoint at) {
    Tensorferry ferry = Tensorferry.get(context.getSystem());
    ChannelSettings oneAtATime = ferry.settings().withBudget(1);
    Programs.announce(ferry.listen(at, context.getSelf(), oneAtATime));
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Received.class, this::onReceived)
        .onMessage(Channel.Closed.class, closed -> onClosed())
        .build();
  }

  private Behavior<Channel.Event> onReceived(Channel.Received received) {
    try (TensorMessage message = received.message()) {
      int batch = message.tensor("batch").ints().get(0);
      check(batch <= expected, "batch " + expected + " is missing");
      // An earlier one was answered UNKNOWN, and has now come twice.
      if (batch == expected && ++expected % 10 == 0) {
        received.channel().tell(Channel.close());
      }
    }
    return Behaviors.same();
  }

  private Behavior<Channel.Event> onClosed() {
    if (expected < PersistentSender.BATCHES) {
      return Behaviors.same();
    }
    System.out.println("received " + expected + " batches in order");
    return Behaviors.stopped();
  }
}
