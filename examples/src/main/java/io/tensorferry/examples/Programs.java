package io.tensorferry.examples;

import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.ChildFailed;
import akka.actor.typed.Props;
import akka.actor.typed.Terminated;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.tensors.TensorPool;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.function.Function;

/** What every example's {@code main} needs, kept out of the way of what it teaches. */
public final class Programs {
  private Programs() {}

  /** Runs an actor until it stops. Throws if it failed, or left any pool memory in use. */
  public static void run(Behavior<?> behavior) {
    run(behavior, ferry -> Props.empty());
  }

  /** Like {@link #run(Behavior)}, on the dispatcher that {@code props} picks. */
  public static void run(Behavior<?> behavior, Function<Tensorferry, Props> props) {
    run(behavior, props, ConfigFactory.load());
  }

  /** Like {@link #run(Behavior, Function)}, in an actor system with that configuration. */
  public static void run(Behavior<?> behavior, Function<Tensorferry, Props> props, Config config) {
    CompletableFuture<TensorPool> finished = new CompletableFuture<>();
    Behavior<Void> guardian =
        Behaviors.setup(
            context -> {
              Tensorferry ferry = Tensorferry.get(context.getSystem());
              context.watch(context.spawn(behavior, "main", props.apply(ferry)));
              return Behaviors.receive(Void.class)
                  .onSignal(
                      Terminated.class,
                      stopped -> {
                        if (!(stopped instanceof ChildFailed)) {
                          finished.complete(ferry.pool());
                        }
                        return Behaviors.stopped();
                      })
                  .build();
            });
    ActorSystem.create(guardian, "example", config)
        .getWhenTerminated()
        .toCompletableFuture()
        .join();
    check(finished.isDone(), "the main actor failed");
    checkNothingLeaked(finished.join());
  }

  /** Prints a listener's address, which the runner passes on to the other process. */
  public static void announce(CompletionStage<Listener> listening) {
    var unused = listening.thenAccept(listener -> announce(listener.endpoint()));
  }

  /** Prints an address, which the runner passes on to the other process. */
  public static void announce(Endpoint endpoint) {
    System.out.println("listening on " + endpoint);
  }

  public static void checkNothingLeaked(TensorPool pool) {
    check(pool.bytesInUse() == 0, pool.bytesInUse() + " bytes of pool memory never came back");
    System.out.println("all pool memory is back");
  }

  public static void check(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalStateException(otherwise);
    }
  }
}
