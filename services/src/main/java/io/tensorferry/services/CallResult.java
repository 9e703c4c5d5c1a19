package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import akka.actor.AllDeadLetters;
import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.Extension;
import akka.actor.typed.ExtensionId;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Adapter;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.tensors.TensorMessage;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;
import scala.Product;

/**
 * How an actor's call ended. Whoever takes it owns the reply. If it becomes a dead letter or goes
 * unhandled, the reply is closed at once. Safe on any thread.
 */
public final class CallResult implements NoSerializationVerificationNeeded, DeadLetterSuppression {
  /** One for each actor system, since a result may outlive its client. */
  static final ExtensionId<Extension> CLOSER =
      new ExtensionId<>() {
        @Override
        public Extension createExtension(ActorSystem<?> system) {
          ActorRef<AllDeadLetters> closer =
              system.systemActorOf(closing(), "tensorferry-unclaimed-results", Props.empty());
          Adapter.toClassic(system)
              .eventStream()
              .subscribe(Adapter.toClassic(closer), AllDeadLetters.class);
          return new Extension() {};
        }
      };

  private final Object token;
  private final @Nullable TensorMessage reply;
  private final @Nullable Throwable failure;

  CallResult(Object token, @Nullable TensorMessage reply, @Nullable Throwable failure) {
    this.token = token;
    this.reply = reply;
    this.failure = failure;
  }

  public Object token() {
    return token;
  }

  public boolean succeeded() {
    return reply != null;
  }

  /** The reply, or else throws what the call failed with. */
  public TensorMessage reply() throws RequestFailedException, TimeoutException {
    if (failure instanceof RequestFailedException failed) {
      throw failed;
    }
    if (failure instanceof TimeoutException late) {
      throw late;
    }
    return requireNonNull(reply);
  }

  @Override
  public String toString() {
    return "CallResult(" + (failure == null ? reply : failure.getMessage()) + ")";
  }

  private static Behavior<AllDeadLetters> closing() {
    return Behaviors.receiveMessage(
        letter -> {
          Object message = letter.message();
          // A message adapter's envelope is an internal case class, with the message first.
          while (message instanceof Product wrapper
              && wrapper.productArity() > 0
              && message.getClass().getName().startsWith(Behavior.class.getPackageName())) {
            message = wrapper.productElement(0);
          }
          if (message instanceof CallResult result && result.reply != null) {
            result.reply.close();
          }
          return Behaviors.same();
        });
  }
}
