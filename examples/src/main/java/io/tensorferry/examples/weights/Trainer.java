package io.tensorferry.examples.weights;

import static io.tensorferry.examples.Programs.check;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.DispatcherSelector;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.receptionist.Receptionist;
import akka.cluster.typed.Cluster;
import akka.cluster.typed.Join;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cluster.Broadcast;
import io.tensorferry.cluster.TensorCluster;
import io.tensorferry.cluster.TensorLease;
import io.tensorferry.cluster.TensorRef;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Publishes a version once every replica serves the last. Each prediction that a replica reports
 * must be exactly that of one version.
 */
public final class Trainer {
  private static final int REPLICAS = 3;
  private static final int VERSIONS = 3;
  private static final Duration TIMEOUT = Duration.ofMinutes(2);

  private final ActorContext<Object> context;
  private final TensorCluster cluster;
  private final Set<ActorRef<TensorRef>> replicas = new HashSet<>();
  private final Map<Integer, float[]> expected = new HashMap<>();
  private final Set<ActorRef<Channel.Command>> servingCurrent = new HashSet<>();

  private int version;
  private boolean broadcasting;
  private @Nullable TensorLease current;

  private Trainer(ActorContext<Object> context) {
    this.context = context;
    cluster = TensorCluster.get(context.getSystem());
  }

  public static void main(String[] args) {
    Programs.run(
        Behaviors.setup(context -> new Trainer(context).start()),
        ferry -> DispatcherSelector.blocking(), // It writes files.
        ConfigFactory.load("weights"));
  }

  private Behavior<Object> start() {
    Cluster.get(context.getSystem()).manager().tell(Join.create(context.getSystem().address()));
    System.out.println("listening on " + context.getSystem().address());
    cluster.channels("predictions", context.getSelf().narrow());
    context
        .getSystem()
        .receptionist()
        .tell(Receptionist.subscribe(Replica.KEY, context.getSelf().narrow()));
    return Behaviors.receive(Object.class)
        .onMessage(Receptionist.Listing.class, this::onListing)
        .onMessage(Broadcast.Report.class, this::onReport)
        .onMessage(Channel.Received.class, this::onPrediction)
        .build();
  }

  private Behavior<Object> onListing(Receptionist.Listing listing) throws IOException {
    for (ActorRef<TensorRef> replica : listing.getServiceInstances(Replica.KEY)) {
      if (replicas.add(replica) && current != null) {
        replica.tell(current.ref()); // An ordinary actor message, over Artery.
      }
    }
    if (version == 0 && replicas.size() == REPLICAS) {
      publishNext();
    }
    return Behaviors.same();
  }

  private void publishNext() throws IOException {
    version++;
    broadcasting = true;
    servingCurrent.clear();
    TensorMessage model = Model.train(version, Tensorferry.get(context.getSystem()).pool());
    model.seal(); // So that replicas on this host map it, with no copy.
    expected.put(version, Model.predict(model));

    List<Address> members = replicas.stream().map(ref -> ref.path().address()).toList();
    context.pipeToSelf(
        cluster.broadcast("weights", model, members, TIMEOUT), (report, failure) -> report);

    if (current != null) {
      current.close(); // A fetch of it that is under way still finishes.
    }
    current = cluster.lease(model, Duration.ofHours(1));
  }

  private Behavior<Object> onReport(Broadcast.Report report) {
    check(report.succeeded(), "the broadcast failed on " + report.failed());
    broadcasting = false;
    System.out.printf(
        "version %d is on %d replicas, for %d bytes sent%n",
        version, report.delivered().size(), report.bytesSent());
    return Behaviors.same();
  }

  private Behavior<Object> onPrediction(Channel.Received received) throws IOException {
    try (TensorMessage prediction = received.message()) {
      int served = Model.version(prediction);
      check(
          prediction.tensor("output").floats().equals(FloatBuffer.wrap(expected.get(served))),
          "a prediction is not that of version " + served);
      if (served == version) {
        servingCurrent.add(received.channel());
      }
    }
    if (version < VERSIONS && !broadcasting && servingCurrent.size() == REPLICAS) {
      publishNext();
    }
    boolean latecomerServes = servingCurrent.size() > REPLICAS;
    return latecomerServes ? Behaviors.stopped() : Behaviors.same();
  }
}
