package io.tensorferry.services;

import akka.actor.Cancellable;
import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.javadsl.ActorContext;
import java.time.Duration;

/** A repeated message. One of Akka's own timers is logged as a dead letter if it races a stop. */
enum Tick implements NoSerializationVerificationNeeded, DeadLetterSuppression {
  INSTANCE;

  /** The actor cancels it when it stops. */
  static Cancellable every(Duration interval, ActorContext<Object> actor) {
    ActorRef<Object> self = actor.getSelf();
    return actor
        .getSystem()
        .scheduler()
        .scheduleWithFixedDelay(
            interval, interval, () -> self.tell(INSTANCE), actor.getExecutionContext());
  }
}
