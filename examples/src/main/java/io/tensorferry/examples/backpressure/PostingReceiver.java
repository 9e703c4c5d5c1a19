package io.tensorferry.examples.backpressure;

import static io.tensorferry.examples.Programs.check;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.IntBuffer;

/** Receives every batch into one of two buffers, and checks that none is missing or repeated. */
public final class PostingReceiver {
  private static final int BUFFERS = 2;

  private final Tensorferry ferry;
  private int nextValue;
  private int returned;
  private boolean ended;

  private PostingReceiver(Tensorferry ferry) {
    this.ferry = ferry;
  }

  public static void main(String[] args) {
    Behavior<Channel.Event> receiver =
        Behaviors.setup(
            context ->
                new PostingReceiver(Tensorferry.get(context.getSystem()))
                    .listen(Endpoint.parse(args[0]), context.getSelf()));
    Programs.run(receiver, Tensorferry::loopProps);
  }

  private Behavior<Channel.Event> listen(Endpoint at, ActorRef<Channel.Event> self) {
    ChannelSettings settings = ferry.settings().withReceiveMode(ReceiveMode.POSTED);
    Programs.announce(ferry.listen(at, self, settings));
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Established.class, this::onEstablished)
        .onMessage(Channel.Received.class, this::onReceived)
        .onMessage(Channel.Returned.class, this::onReturned)
        .onMessage(Channel.Closed.class, this::onClosed)
        .build();
  }

  private Behavior<Channel.Event> onEstablished(Channel.Established established) {
    for (int i = 0; i < BUFFERS; i++) {
      Tensor buffer = ferry.allocate(DType.I32, ResumingSender.BATCH_SIZE);
      established.channel().tell(Channel.post(TensorMessage.of("batch", buffer)));
    }
    return Behaviors.same();
  }

  private Behavior<Channel.Event> onReceived(Channel.Received received) {
    consume(received.message().tensor("batch").ints());
    received.channel().tell(Channel.post(received.message())); // The same buffer, for a later one.
    return Behaviors.same();
  }

  private Behavior<Channel.Event> onReturned(Channel.Returned unfilled) {
    unfilled.memory().close();
    returned++;
    return stopIfDone();
  }

  private void consume(IntBuffer values) {
    while (values.hasRemaining()) {
      check(values.get() == nextValue++, "a batch is missing, repeated or damaged");
    }
  }

  private Behavior<Channel.Event> onClosed(Channel.Closed closed) {
    check(closed.succeeded(), closed.toString());
    System.out.println("received " + nextValue / ResumingSender.BATCH_SIZE + " batches in order");
    ended = true;
    return stopIfDone();
  }

  // A buffer that was posted just as the channel ended comes back after the Closed.
  private Behavior<Channel.Event> stopIfDone() {
    return ended && returned == BUFFERS ? Behaviors.stopped() : Behaviors.same();
  }
}
