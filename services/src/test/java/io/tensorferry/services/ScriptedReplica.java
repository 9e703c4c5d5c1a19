package io.tensorferry.services;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.tensors.TensorMessage;
import java.util.Queue;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;

/** A replica on real channels, which a test makes misbehave. It negates its request in place. */
final class ScriptedReplica {
  enum Act {
    ANSWER,
    /** Keeps the request in {@link #held}, unanswered. */
    HOLD,
    OVERLOADED,
    UNAVAILABLE,
    INVALID,
    /** Runs, and then fails the request. */
    INTERNAL,
    /** Runs, and then ends its channel. */
    DIE
  }

  volatile Supplier<Act> script = () -> Act.ANSWER;
  final AtomicInteger arrivals = new AtomicInteger();

  /** The value of each request that it has run. */
  final Queue<Integer> ran = new ConcurrentLinkedQueue<>();

  final BlockingQueue<Channel.Received> held = new LinkedBlockingQueue<>();
  final Set<ActorRef<Channel.Command>> channels = ConcurrentHashMap.newKeySet();
  final Endpoint endpoint;

  private final Tensorferry ferry;
  private final ActorRef<Channel.Event> handler;
  private volatile Listener listener;
  private volatile boolean draining;

  ScriptedReplica(ActorSystem<?> system) {
    ferry = Tensorferry.get(system);
    handler =
        system.systemActorOf(
            Behaviors.receiveMessage(
                event -> {
                  onEvent(event);
                  return Behaviors.same();
                }),
            "replica-" + UUID.randomUUID(),
            Props.empty());
    listener = ferry.listen(Endpoint.parse(":0"), handler).toCompletableFuture().join();
    endpoint = listener.endpoint();
  }

  ScriptedReplica always(Act act) {
    script = () -> act;
    return this;
  }

  void stopListening() {
    listener.close();
    listener.whenClosed().toCompletableFuture().join();
  }

  void listenAgain() {
    draining = false;
    listener = ferry.listen(endpoint, handler).toCompletableFuture().join();
  }

  void drain() {
    stopListening();
    draining = true;
    channels.forEach(ScriptedReplica::tellDraining);
  }

  Channel.Received nextHeld() throws InterruptedException {
    return held.poll(60, TimeUnit.SECONDS);
  }

  void answer(Channel.Received received) {
    run(received.message());
    received.channel().tell(Channel.send(Requests.reply(received.message(), received.message())));
  }

  private void onEvent(Channel.Event event) {
    if (event instanceof Channel.Established) {
      channels.add(event.channel());
      if (draining) {
        tellDraining(event.channel());
      }
    } else if (event instanceof Channel.Closed) {
      channels.remove(event.channel());
    } else if (event instanceof Channel.Received received) {
      arrivals.incrementAndGet();
      onRequest(received, script.get());
    }
  }

  private void onRequest(Channel.Received received, Act act) {
    if (act == Act.ANSWER) {
      answer(received);
    } else if (act == Act.HOLD) {
      held.add(received);
    } else {
      try (TensorMessage request = received.message()) {
        if (act == Act.INTERNAL || act == Act.DIE) {
          run(request);
        }
        received
            .channel()
            .tell(
                act == Act.DIE
                    ? Channel.abort("killed")
                    : Channel.send(Requests.fail(request, Code.valueOf(act.name()), "scripted")));
      }
    }
  }

  private void run(TensorMessage request) {
    var ints = request.tensor("x").ints();
    ran.add(ints.get(0));
    ints.put(0, -ints.get(0));
  }

  private static void tellDraining(ActorRef<Channel.Command> channel) {
    channel.tell(Channel.send(TensorMessage.builder().metadata(ServiceKeys.DRAINING, "").build()));
  }
}
