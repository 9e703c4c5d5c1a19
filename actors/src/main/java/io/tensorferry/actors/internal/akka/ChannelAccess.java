package io.tensorferry.actors.internal.akka;

import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.internal.scope.Reason;

/** What other packages need of the public one beyond its API. That package has the one instance. */
public abstract class ChannelAccess {
  private static final ChannelAccess INSTANCE = load();

  protected ChannelAccess() {}

  public static ChannelAccess get() {
    return INSTANCE;
  }

  /** The reason in an answer to a send, or in the return of memory. */
  public abstract Reason reason(Object event);

  /** Has a full queue take this send all the same, since its sender's thread waits for it. */
  public abstract void waitForRoom(Object send);

  public abstract Asks newAsks(ActorSystem<?> system);

  private static ChannelAccess load() {
    try {
      var constructor =
          Class.forName("io.tensorferry.actors.ChannelInternals").getDeclaredConstructor();
      constructor.setAccessible(true);
      return (ChannelAccess) constructor.newInstance();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("cannot load ChannelInternals", e);
    }
  }
}
