package io.tensorferry.examples.backpressure;

import static io.tensorferry.examples.Programs.check;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.stream.IntStream;

/** Sends slices of one tensor faster than its queue allows, and goes on from the first refusal. */
public final class ResumingSender {
  static final int BATCHES = 100;
  static final int BATCH_SIZE = 4096;

  private final ActorRef<Channel.Event> self;
  private final ActorRef<Channel.Command> channel;
  private final Tensor data;
  private int firstRefused;
  private int unanswered;
  private int resumes;

  private ResumingSender(ActorContext<Channel.Event> context, Endpoint to) {
    Tensorferry ferry = Tensorferry.get(context.getSystem());
    self = context.getSelf();
    data = ferry.pool().copyOf(IntStream.range(0, BATCHES * BATCH_SIZE).toArray());
    Config shortQueue = ConfigFactory.parseString("max-queued-sends = 8");
    channel = ferry.connect(to, self, ferry.settings().withOverrides(shortQueue));
  }

  public static void main(String[] args) {
    Programs.run(
        Behaviors.<Channel.Event>setup(
            context -> new ResumingSender(context, Endpoint.parse(args[0])).start()));
  }

  private Behavior<Channel.Event> start() {
    sendFrom(0);
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Answer.class, this::onAnswer)
        .onMessage(Channel.Closed.class, this::onClosed)
        .build();
  }

  private void sendFrom(int first) {
    firstRefused = BATCHES;
    for (int batch = first; batch < BATCHES; batch++) {
      Tensor slice = data.slice((long) batch * BATCH_SIZE, BATCH_SIZE);
      channel.tell(Channel.send(TensorMessage.of("batch", slice)).answerTo(self, batch));
      unanswered++;
    }
  }

  private Behavior<Channel.Event> onAnswer(Channel.Answer answer) {
    if (answer.outcome() == Outcome.NOT_SENT && answer.token() instanceof Integer batch) {
      firstRefused = Math.min(firstRefused, batch);
    }
    if (--unanswered > 0) {
      return Behaviors.same();
    }
    if (firstRefused < BATCHES) {
      channel.tell(Channel.resume());
      resumes++;
      sendFrom(firstRefused);
    } else {
      channel.tell(Channel.close(Duration.ofSeconds(30)));
    }
    return Behaviors.same();
  }

  private Behavior<Channel.Event> onClosed(Channel.Closed closed) {
    data.close();
    check(closed.succeeded(), closed.toString());
    System.out.println("sent " + BATCHES + " batches and resumed " + resumes + " times");
    return Behaviors.stopped();
  }
}
