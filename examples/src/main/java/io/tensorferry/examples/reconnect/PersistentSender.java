package io.tensorferry.examples.reconnect;

import static io.tensorferry.examples.Programs.check;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.TensorMessage;

/** Numbers its batches, and after each lost connection goes on from the first undelivered one. */
public final class PersistentSender {
  static final int BATCHES = 30;

  private final Tensorferry ferry;
  private final ActorRef<Channel.Event> self;
  private final ActorRef<Channel.Command> channel;
  private int delivered;
  private int reconnections;

  private PersistentSender(ActorContext<Channel.Event> context, Endpoint to) {
    ferry = Tensorferry.get(context.getSystem());
    self = context.getSelf();
    channel = ferry.keepConnected(to, self);
  }

  public static void main(String[] args) {
    Programs.run(
        Behaviors.<Channel.Event>setup(
            context -> new PersistentSender(context, Endpoint.parse(args[0])).start()));
  }

  private Behavior<Channel.Event> start() {
    sendUndelivered();
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Answer.class, this::onAnswer)
        .onMessage(Channel.Disconnected.class, this::onDisconnected)
        .onMessage(Channel.Closed.class, this::onClosed)
        .build();
  }

  private void sendUndelivered() {
    for (int batch = delivered; batch < BATCHES; batch++) {
      TensorMessage message = TensorMessage.of("batch", ferry.pool().copyOf(new int[] {batch}));
      channel.tell(Channel.send(message).answerTo(self, batch));
    }
  }

  private Behavior<Channel.Event> onAnswer(Channel.Answer answer) {
    if (answer.succeeded() && ++delivered == BATCHES) {
      channel.tell(Channel.close());
    }
    return Behaviors.same();
  }

  private Behavior<Channel.Event> onDisconnected(Channel.Disconnected disconnected) {
    reconnections++;
    if (disconnected.needsResume()) { // Otherwise nothing was lost, and the sends still wait.
      channel.tell(Channel.resume());
      sendUndelivered();
    }
    return Behaviors.same();
  }

  private Behavior<Channel.Event> onClosed(Channel.Closed closed) {
    check(delivered == BATCHES, closed.toString());
    System.out.println(
        "delivered " + BATCHES + " batches, reconnecting " + reconnections + " times");
    return Behaviors.stopped();
  }
}
