package io.tensorferry.examples.weights;

import static java.util.Objects.requireNonNull;

import akka.actor.Address;
import akka.actor.AddressFromURIString;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.receptionist.Receptionist;
import akka.actor.typed.receptionist.ServiceKey;
import akka.cluster.typed.Cluster;
import akka.cluster.typed.JoinSeedNodes;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cluster.Broadcast;
import io.tensorferry.cluster.MemberChannels;
import io.tensorferry.cluster.TensorCluster;
import io.tensorferry.cluster.TensorRef;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Serves one version until the next has arrived whole. Serving and swapping are messages to one
 * actor, so no prediction sees two versions.
 */
public final class Replica {
  static final ServiceKey<TensorRef> KEY = ServiceKey.create(TensorRef.class, "replicas");

  private static final Duration TIMEOUT = Duration.ofMinutes(2);

  private record Fetched(TensorMessage model, Address owner) {}

  private record Serve(Address trainer) {}

  private record Report(ActorRef<Channel.Command> channel) {}

  private final ActorContext<Object> context;
  private final TensorPool pool;
  private final TensorCluster cluster;
  private final MemberChannels predictions;

  private @Nullable TensorMessage model;

  private Replica(ActorContext<Object> context) {
    this.context = context;
    pool = Tensorferry.get(context.getSystem()).pool();
    cluster = TensorCluster.get(context.getSystem());
    cluster.subscribe("weights", context.getSelf().narrow());
    predictions = cluster.channels("predictions", context.getSelf().narrow());
  }

  public static void main(String[] args) {
    Address seed = AddressFromURIString.parse(args[0]);
    Programs.run(
        Behaviors.setup(context -> new Replica(context).start(seed)),
        ferry -> Props.empty(),
        ConfigFactory.load("weights"));
  }

  private Behavior<Object> start(Address seed) {
    Cluster.get(context.getSystem()).manager().tell(new JoinSeedNodes(List.of(seed)));
    context.getSystem().receptionist().tell(Receptionist.register(KEY, context.getSelf().narrow()));
    return Behaviors.receive(Object.class)
        .onMessage(Broadcast.Received.class, this::onBroadcast)
        .onMessage(TensorRef.class, this::onCurrentVersion)
        .onMessage(Fetched.class, fetched -> swap(fetched.model, fetched.owner, "fetched"))
        .onMessage(Serve.class, this::onServe)
        .onMessage(Report.class, this::onReport)
        .onMessage(Channel.Closed.class, trainerHasGone -> Behaviors.stopped())
        .onSignal(PostStop.class, stopped -> release())
        .build();
  }

  private Behavior<Object> onBroadcast(Broadcast.Received received) {
    // Kept, so that it does not count against the next version.
    return swap(received.message().keep(), received.source(), "received");
  }

  private Behavior<Object> onCurrentVersion(TensorRef ref) {
    context.pipeToSelf(
        cluster.fetch(ref, TIMEOUT),
        (fetched, failure) -> new Fetched(orThrow(fetched, failure), ref.owner()));
    return Behaviors.same();
  }

  private Behavior<Object> swap(TensorMessage next, Address trainer, String how) {
    if (model == null) {
      context.getSelf().tell(new Serve(trainer));
    } else if (Model.version(next) <= Model.version(model)) {
      next.close(); // A broadcast has overtaken the fetch.
      return Behaviors.same();
    }
    release();
    model = next;
    System.out.println(how + " version " + Model.version(next));
    return Behaviors.same();
  }

  private Behavior<Object> onServe(Serve serve) {
    context.pipeToSelf(
        predictions.to(serve.trainer), (channel, failure) -> new Report(orThrow(channel, failure)));
    context.scheduleOnce(Duration.ofMillis(100), context.getSelf(), serve);
    return Behaviors.same();
  }

  private Behavior<Object> onReport(Report report) {
    TensorMessage serving = requireNonNull(model);
    TensorMessage prediction =
        TensorMessage.builder()
            .add("output", pool.copyOf(Model.predict(serving)))
            .metadata("version", Integer.toString(Model.version(serving)))
            .build();
    report.channel.tell(Channel.send(prediction));
    return Behaviors.same();
  }

  private Behavior<Object> release() {
    if (model != null) {
      model.close();
    }
    return Behaviors.same();
  }

  private static <T> T orThrow(T result, @Nullable Throwable failure) {
    if (failure != null) {
      throw new IllegalStateException(failure);
    }
    return result;
  }
}
