package io.tensorferry.actors;

import akka.actor.AllDeadLetters;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.internal.Perishable;
import scala.Product;

/** Frees what was on its way to a stopped handler. */
final class DeadLetters {
  private static final int MAX_WRAPPERS = 4;

  private DeadLetters() {}

  static Behavior<AllDeadLetters> create() {
    return Behaviors.receive(
        (context, letter) -> {
          Object message = unwrap(letter.message());
          if (message instanceof Channel.Received received) {
            received.message().close();
          } else if (message instanceof Channel.Returned returned) {
            returned.memory().close();
          } else if (message instanceof Perishable event) {
            event.close();
          } else if (message instanceof Channel.Offer offer) {
            offer.cancel();
          } else if (message instanceof ConnectionRequest request) {
            request.rejectIfOpen("the listener's owner did not take the request");
          }
          return Behaviors.same();
        });
  }

  // A message adapter's envelope is an internal case class, with the message as its first field.
  private static Object unwrap(Object letter) {
    Object message = letter;
    for (int i = 0;
        i < MAX_WRAPPERS
            && message instanceof Product wrapper
            && wrapper.productArity() > 0
            && message.getClass().getName().startsWith(Behavior.class.getPackageName());
        i++) {
      message = wrapper.productElement(0);
    }
    return message;
  }
}
