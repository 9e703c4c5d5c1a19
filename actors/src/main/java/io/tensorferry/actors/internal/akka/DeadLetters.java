package io.tensorferry.actors.internal.akka;

import akka.actor.AllDeadLetters;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import java.util.function.Consumer;
import scala.Product;

/** Frees what was on its way to a stopped handler. */
public final class DeadLetters {
  private static final int MAX_WRAPPERS = 4;

  private DeadLetters() {}

  /** {@code free} gets every other message than a {@link HoldsMemory}. */
  public static Behavior<AllDeadLetters> create(Consumer<Object> free) {
    return Behaviors.receiveMessage(
        letter -> {
          Object message = unwrap(letter.message());
          if (message instanceof HoldsMemory event) {
            event.close();
          } else {
            free.accept(message);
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
