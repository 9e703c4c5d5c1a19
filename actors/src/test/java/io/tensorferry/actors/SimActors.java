package io.tensorferry.actors;

import akka.actor.testkit.typed.javadsl.BehaviorTestKit;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/**
 * Makes actors that a test steps by hand. Children share their parent's stub of an actor system,
 * which takes longer to make than a whole simulated run.
 */
final class SimActors {
  /** A parent keeps its children, so it is replaced after this many. */
  private static final int CHILDREN = 200;

  private static BehaviorTestKit<Consumer<ActorContext<?>>> parent;
  private static int spawned;

  private SimActors() {}

  static synchronized <T> BehaviorTestKit<T> spawn(Behavior<T> behavior) {
    if (spawned++ % CHILDREN == 0) {
      parent =
          BehaviorTestKit.create(
              Behaviors.receive(
                  (context, action) -> {
                    action.accept(context);
                    return Behaviors.same();
                  }));
    }
    List<ActorRef<T>> child = new ArrayList<>();
    parent.run(context -> child.add(context.spawn(behavior, "channel" + spawned)));
    return parent.childTestKit(child.get(0));
  }
}
