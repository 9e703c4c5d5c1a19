package io.tensorferry.examples.weights;

import static io.tensorferry.examples.Programs.check;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.receptionist.Receptionist;
import akka.cluster.typed.Cluster;
import akka.cluster.typed.Join;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cluster.Broadcast;
import io.tensorferry.cluster.TensorCluster;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The cluster's member for a trainer outside it, such as a Python one. Each of the trainer's
 * requests is a version to broadcast. Its reply is a prediction, once every replica serves it.
 */
public final class Gateway {
  private static final int REPLICAS = 3;
  private static final Duration TIMEOUT = Duration.ofMinutes(2);

  private final ActorContext<Object> context;
  private final TensorCluster cluster;
  private final Set<ActorRef<Channel.Command>> serving = new HashSet<>();

  private List<Address> replicas = List.of();
  private @Nullable ActorRef<Channel.Command> trainer;
  private @Nullable TensorMessage request;
  private boolean isBroadcast;

  private Gateway(ActorContext<Object> context) {
    this.context = context;
    cluster = TensorCluster.get(context.getSystem());
  }

  public static void main(String[] args) {
    Programs.run(
        Behaviors.setup(context -> new Gateway(context).start(Endpoint.parse(args[0]))),
        ferry -> Props.empty(),
        ConfigFactory.load("weights"));
  }

  private Behavior<Object> start(Endpoint at) {
    Address seed = context.getSystem().address();
    Cluster.get(context.getSystem()).manager().tell(Join.create(seed));
    cluster.channels("predictions", context.getSelf().narrow());
    context
        .getSystem()
        .receptionist()
        .tell(Receptionist.subscribe(Replica.KEY, context.getSelf().narrow()));
    var unused =
        Tensorferry.get(context.getSystem())
            .listen(at, context.getSelf().narrow())
            .thenAccept(port -> System.out.println("listening on " + seed + " " + port.endpoint()));
    return Behaviors.receive(Object.class)
        .onMessage(Receptionist.Listing.class, this::onListing)
        .onMessage(Channel.Received.class, it -> Requests.isRequest(it.message()), this::onVersion)
        .onMessage(Channel.Received.class, this::onPrediction)
        .onMessage(Broadcast.Report.class, this::onReport)
        .onMessage(Channel.Closed.class, it -> it.channel().equals(trainer), this::onTrainerGone)
        .build();
  }

  private Behavior<Object> onListing(Receptionist.Listing listing) {
    replicas =
        listing.getServiceInstances(Replica.KEY).stream().map(ref -> ref.path().address()).toList();
    return broadcastIfReady();
  }

  private Behavior<Object> onVersion(Channel.Received received) {
    trainer = received.channel();
    request = received.message();
    isBroadcast = false;
    serving.clear();
    return broadcastIfReady();
  }

  private Behavior<Object> broadcastIfReady() {
    if (request != null && !isBroadcast && replicas.size() == REPLICAS) {
      isBroadcast = true;
      context.pipeToSelf(
          cluster.broadcast("weights", request, replicas, TIMEOUT), (report, failure) -> report);
    }
    return Behaviors.same();
  }

  private Behavior<Object> onReport(Broadcast.Report report) {
    check(report.succeeded(), "the broadcast failed on " + report.failed());
    return Behaviors.same();
  }

  private Behavior<Object> onPrediction(Channel.Received received) {
    TensorMessage prediction = received.message();
    if (request != null && Model.version(prediction) == Model.version(request)) {
      serving.add(received.channel());
    }
    if (trainer == null || request == null || serving.size() < REPLICAS) {
      prediction.close();
      return Behaviors.same();
    }
    System.out.println("version " + Model.version(request) + " is on " + REPLICAS + " replicas");
    trainer.tell(Channel.send(Requests.reply(request, prediction)));
    request.close();
    request = null;
    return Behaviors.same();
  }

  private Behavior<Object> onTrainerGone(Channel.Closed closed) {
    check(!closed.reason().isFailure(), closed.reason().message());
    return Behaviors.stopped();
  }
}
