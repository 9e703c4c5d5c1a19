package io.tensorferry.examples.inference;

import ai.onnxruntime.OrtException;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.DispatcherSelector;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.javadsl.Routers;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.examples.inference.Records.Frame;
import io.tensorferry.examples.inference.Records.Verdict;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;

/** Runs the model for each request, two at a time, so replies leave in any order. */
public final class Worker {
  private final Detector detector;
  private final TensorPool pool;
  private int requests;

  private Worker(Detector detector, TensorPool pool) {
    this.detector = detector;
    this.pool = pool;
  }

  public static void main(String[] args) throws IOException, OrtException {
    try (Detector detector = new Detector(ModelFile.find())) {
      Programs.run(
          Behaviors.<Channel.Event>setup(
              context -> {
                Tensorferry ferry = Tensorferry.get(context.getSystem());
                Programs.announce(ferry.listen(Endpoint.parse(args[0]), context.getSelf()));
                return new Worker(detector, ferry.pool()).serve(context);
              }));
    }
  }

  private Behavior<Channel.Event> serve(ActorContext<Channel.Event> context) {
    ActorRef<Channel.Received> runners =
        context.spawnAnonymous(
            Routers.pool(2, Behaviors.receiveMessage(this::onRequest))
                .withRouteeProps(DispatcherSelector.blocking()));
    return Behaviors.receive(Channel.Event.class)
        .onMessage(
            Channel.Received.class,
            received -> {
              if (Requests.isRequest(received.message())) {
                requests++;
                runners.tell(received);
              } else {
                received.message().close();
              }
              return Behaviors.same();
            })
        .onMessage(
            Channel.Closed.class, // A real worker would run on.
            closed -> Behaviors.stopped(() -> System.out.println("took " + requests + " requests")))
        .build();
  }

  private Behavior<Channel.Received> onRequest(Channel.Received received) {
    if (Requests.isCancelled(received.message())) {
      received.message().close(); // It waited in the mailbox until nobody wanted it.
      return Behaviors.same();
    }
    TensorMessage reply;
    try (TensorMessage request = received.message()) {
      reply = Requests.reply(request, detect(request));
    } catch (OrtException | RuntimeException e) {
      reply = Requests.fail(received.message(), e.toString());
    }
    received.channel().tell(Channel.send(reply));
    return Behaviors.same();
  }

  private TensorMessage detect(TensorMessage request) throws OrtException {
    Frame frame = Records.FRAME.read(request);
    TensorMessage result = detector.run(request, frame.sampleRate(), pool);
    boolean speech = result.tensor("probability").floats().get(0) > 0.5;
    return Records.VERDICT.attach(new Verdict(frame, speech), result);
  }
}
