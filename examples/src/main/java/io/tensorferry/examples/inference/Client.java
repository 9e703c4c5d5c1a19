package io.tensorferry.examples.inference;

import static io.tensorferry.examples.Programs.check;
import static java.util.Objects.requireNonNull;

import ai.onnxruntime.OrtException;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.examples.inference.Records.Frame;
import io.tensorferry.examples.inference.Records.Verdict;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Keeps one frame of each speaker in flight. The model's state travels with the frame, so any
 * worker can take any frame.
 */
public final class Client {
  private static final int SPEAKERS = 16;
  private static final Duration TIMEOUT = Duration.ofSeconds(60);

  /** The token of a request: its frame, and what a local run made of that. */
  private record Expected(Frame frame, TensorMessage result) {}

  private final Detector local;
  private final TensorPool pool;
  private final ActorRef<Channel.Event> self;
  private final Asker asker;
  private final List<ActorRef<Channel.Command>> workers = new ArrayList<>();
  private final Set<Float> probabilities = new HashSet<>();
  private int checked;
  private int withSpeech;
  private int closed;

  private Client(ActorContext<Channel.Event> context, Detector local, String[] addresses) {
    this.local = local;
    Tensorferry ferry = Tensorferry.get(context.getSystem());
    pool = ferry.pool();
    self = context.getSelf();
    asker = Asker.create(context.getSystem(), self);
    for (String address : addresses) {
      workers.add(ferry.connect(Endpoint.parse(address), asker.handler()));
    }
  }

  public static void main(String[] args) throws IOException, OrtException {
    ModelFile model = ModelFile.find();
    System.out.println("model: " + model.name());
    try (Detector local = new Detector(model)) {
      Programs.run(
          Behaviors.<Channel.Event>setup(context -> new Client(context, local, args).start()));
    }
  }

  private Behavior<Channel.Event> start() throws OrtException {
    for (int speaker = 0; speaker < SPEAKERS; speaker++) {
      float[] blank = new float[(int) Detector.STATE.elementCount()];
      ask(new Frame(speaker, 0, Audio.SAMPLE_RATE), pool.copyOf(blank, Detector.STATE.shape()));
    }
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Received.class, this::onReply)
        .onMessage(Asker.Failed.class, this::onFailure)
        .onMessage(Channel.Closed.class, this::onClosed)
        .build();
  }

  private void ask(Frame frame, Tensor state) throws OrtException {
    float[] samples = Audio.frame(frame.speaker(), frame.index());
    TensorMessage tensors =
        TensorMessage.builder()
            .add("audio", pool.copyOf(samples, 1, samples.length))
            .add("state", state)
            .build();
    Expected token = new Expected(frame, local.run(tensors, frame.sampleRate(), pool));
    ActorRef<Channel.Command> worker = workers.get(frame.index() % workers.size());
    asker.ask(worker, Records.FRAME.attach(frame, tensors), TIMEOUT, self, token);
  }

  private Behavior<Channel.Event> onReply(Channel.Received received) throws OrtException {
    Expected expected = (Expected) requireNonNull(received.token());
    Frame frame = expected.frame;
    try (TensorMessage reply = received.message();
        TensorMessage result = expected.result) {
      Verdict verdict = Records.VERDICT.read(reply);
      check(verdict.frame().equals(frame), "this is the reply to " + verdict.frame());
      for (String name : List.of("probability", "state")) {
        check(
            reply.tensor(name).bytes().equals(result.tensor(name).bytes()),
            "the " + name + " of " + frame + " differs from a local run's");
      }
      probabilities.add(reply.tensor("probability").floats().get(0));
      withSpeech += verdict.speech() ? 1 : 0;
      if (frame.index() + 1 < Audio.FRAMES) {
        ask(
            new Frame(frame.speaker(), frame.index() + 1, frame.sampleRate()),
            reply.tensor("state").share());
      }
    }
    if (++checked == SPEAKERS * Audio.FRAMES) {
      workers.forEach(worker -> worker.tell(Channel.close()));
    }
    return Behaviors.same();
  }

  // A real client would ask another worker.
  private Behavior<Channel.Event> onFailure(Asker.Failed failed) {
    throw new IllegalStateException("no reply for " + failed.token(), failed.cause());
  }

  private Behavior<Channel.Event> onClosed(Channel.Closed end) {
    check(end.succeeded(), end.toString());
    if (++closed < workers.size()) {
      return Behaviors.same();
    }
    check(probabilities.size() > SPEAKERS, "the model's results hardly depend on the audio");
    System.out.println(checked + " results equal a local run's, " + withSpeech + " with speech");
    return Behaviors.stopped();
  }
}
