package io.tensorferry.services;

import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.DispatcherSelector;
import akka.actor.typed.PostStop;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.services.internal.client.Router;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Tells a client's router of its channels' events and of its list. No call or reply passes here.
 */
final class ClientActor {
  private static final Duration LIST_INTERVAL = Duration.ofSeconds(1);
  private static final AtomicLong NAMES = new AtomicLong();

  private record Start(Router router) implements NoSerializationVerificationNeeded {}

  private enum Command implements DeadLetterSuppression, NoSerializationVerificationNeeded {
    LIST,
    LISTED,
    STOP
  }

  private ClientActor() {}

  static Router spawn(ActorSystem<?> system, Replicas replicas, ChannelSettings settings) {
    Behavior<Object> starting =
        Behaviors.setup(
            actor ->
                Behaviors.receive(Object.class)
                    .onMessage(Start.class, start -> running(actor, start.router, replicas))
                    .build());
    var self =
        system.systemActorOf(
            starting, "tensorferry-client-" + NAMES.incrementAndGet(), Props.empty());
    Router router = new Router(system, self.narrow(), settings);
    self.tell(new Start(router));
    self.tell(Command.LIST);
    var unused = router.ended.thenRun(() -> self.tell(Command.STOP));
    router.setReplicas(new LinkedHashSet<>(replicas.initial));
    return router;
  }

  private static Behavior<Object> running(
      ActorContext<Object> actor, Router router, Replicas replicas) {
    return Behaviors.receive(Object.class)
        .onMessageEquals(Command.STOP, Behaviors::stopped)
        .onAnyMessage(
            message -> {
              if (message instanceof Channel.Event event) {
                onEvent(router, event);
              } else if (message == Command.LISTED) {
                actor.scheduleOnce(LIST_INTERVAL, actor.getSelf(), Command.LIST);
              } else if (replicas.source != null) {
                list(actor, router, replicas.source);
              }
              return Behaviors.same();
            })
        .onSignal(
            PostStop.class,
            signal -> {
              router.close();
              router.ended.complete(null);
              return Behaviors.same();
            })
        .build();
  }

  private static void onEvent(Router router, Channel.Event event) {
    if (event instanceof Channel.Established) {
      router.onEstablished(event.channel());
    } else if (event instanceof Channel.Closed closed) {
      router.onClosed(closed.channel(), closed.reason());
    } else if (event instanceof Channel.Received received) {
      try (TensorMessage message = received.message()) {
        if (message.metadata().containsKey(ServiceKeys.DRAINING)) {
          router.onDraining(received.channel());
        }
      }
    }
  }

  private static void list(
      ActorContext<Object> actor, Router router, Callable<? extends Collection<Endpoint>> source) {
    var self = actor.getSelf();
    actor
        .getSystem()
        .dispatchers()
        .lookup(DispatcherSelector.blocking())
        .execute(
            () -> {
              try {
                router.setReplicas(new LinkedHashSet<>(List.copyOf(source.call())));
              } catch (Exception e) {
                router.onListProblem(Text.reason(e.toString()));
              } finally {
                self.tell(Command.LISTED);
              }
            });
  }
}
