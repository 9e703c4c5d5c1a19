package io.tensorferry.versions;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import akka.cluster.Member;
import akka.cluster.typed.Cluster;
import io.tensorferry.cluster.Broadcast;
import io.tensorferry.cluster.TensorCluster;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.stream.StreamSupport;

/** Akka Cluster's membership, and {@link TensorCluster}'s broadcast. */
final class ClusterMembers implements Members {
  private final ActorSystem<?> system;
  private final TensorCluster cluster;

  private enum Stop {
    INSTANCE
  }

  ClusterMembers(ActorSystem<?> system) {
    this.system = system;
    cluster = TensorCluster.get(system);
  }

  @Override
  public String self() {
    return Cluster.get(system).selfMember().address().toString();
  }

  @Override
  public CompletableFuture<?> broadcast(
      String topic, TensorMessage message, Set<String> addresses, Duration timeout) {
    List<Address> members =
        StreamSupport.stream(Cluster.get(system).state().getMembers().spliterator(), false)
            .map(Member::address)
            .filter(address -> addresses.contains(address.toString()))
            .toList();
    return cluster.broadcast(topic, message, members, timeout).toCompletableFuture();
  }

  @Override
  public Runnable subscribe(String topic, Consumer<TensorMessage> receiver) {
    Behavior<Object> behavior =
        Behaviors.receiveMessage(
            event -> {
              if (event instanceof Broadcast.Received received) {
                receiver.accept(received.message());
                return Behaviors.same();
              }
              return Behaviors.stopped();
            });
    ActorRef<Object> actor =
        system.systemActorOf(behavior, "tensorferry-versions-" + UUID.randomUUID(), Props.empty());
    cluster.subscribe(topic, actor.narrow());
    return () -> actor.tell(Stop.INSTANCE);
  }
}
