package io.tensorferry.actors.internal.akka;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.internal.bootstrap.Acceptor;
import io.tensorferry.actors.internal.loop.Loop;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** Ties a listening socket's life to its owner's, and to the actor system's. Runs on a loop. */
public final class ListenerActor {
  /** A selector lets go of a closed socket, and so of its port, only in its next round. */
  private static final Duration PORT_RELEASE_DELAY = Duration.ofMillis(1);

  /** The actor's messages. */
  public enum Stop
      implements akka.actor.DeadLetterSuppression, akka.actor.NoSerializationVerificationNeeded {
    CLOSED,
    OWNER_STOPPED
  }

  private ListenerActor() {}

  public static Behavior<Stop> create(
      Acceptor acceptor, Loop loop, ActorRef<?> owner, CompletableFuture<Void> closed) {
    return Behaviors.setup(
        actor -> {
          acceptor.start();
          actor.watchWith(owner, Stop.OWNER_STOPPED);
          return Behaviors.receive(Stop.class)
              .onAnyMessage(
                  stop -> {
                    if (stop == Stop.CLOSED) {
                      acceptor.spareOffered();
                    }
                    return Behaviors.stopped();
                  })
              .onSignal(
                  PostStop.class,
                  signal -> {
                    acceptor.close();
                    loop.schedule(
                        PORT_RELEASE_DELAY.toNanos(),
                        () -> loop.offLoop(() -> closed.complete(null)));
                    return Behaviors.same();
                  })
              .build();
        });
  }
}
