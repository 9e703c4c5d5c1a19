package io.tensorferry.actors;

import static java.util.Objects.requireNonNullElse;

import akka.actor.typed.ActorRef;
import akka.actor.typed.javadsl.Adapter;
import java.lang.ref.WeakReference;
import java.util.Collections;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Remembers how each channel ended, for as long as anybody can still tell it something.
 * Thread-safe.
 */
final class StoppedChannels {
  /** Must not refer to its channel, or the weak key would never go. */
  private record Entry(
      Supplier<@Nullable ActorRef<Channel.Event>> handler,
      CloseReason reason,
      Undelivered undelivered,
      ChannelInfo info) {}

  /** By the path object, which is reachable for as long as any reference to the channel is. */
  private final Map<akka.actor.ActorPath, Entry> entries =
      Collections.synchronizedMap(new WeakHashMap<>());

  void put(Remains remains) {
    Audience audience = remains.audience();
    entries.put(
        audience.channel().path(),
        new Entry(
            weakly(audience.handler()),
            remains.closeReason(),
            remains.undelivered(),
            remains.info()));
  }

  /** Answers a message to an actor that has stopped, if it is a command. Says whether it was. */
  boolean answer(akka.actor.ActorRef channel, Object message, ActorRef<Channel.Event> deadLetters) {
    Entry entry = entries.get(channel.path());
    if (message instanceof Operations.Barrier barrier) {
      barrier.action.run();
    } else if (entry != null && message instanceof Operation operation) {
      ActorRef<Channel.Event> handler = requireNonNullElse(entry.handler.get(), deadLetters);
      operation.refuse(
          new Remains(
              new Audience(Adapter.toTyped(channel), handler),
              entry.reason,
              entry.undelivered,
              entry.info));
    }
    return message instanceof Channel.Command;
  }

  /**
   * A handler's reference reaches its behavior, even once it has stopped, and that may hold the
   * channel. Akka keeps a classic reference reachable for as long as its actor lives.
   */
  private static Supplier<@Nullable ActorRef<Channel.Event>> weakly(
      ActorRef<Channel.Event> handler) {
    WeakReference<akka.actor.ActorRef> weak;
    try {
      weak = new WeakReference<>(Adapter.toClassic(handler));
    } catch (UnsupportedOperationException notAnActor) {
      return () -> handler;
    }
    return () -> {
      akka.actor.ActorRef classic = weak.get();
      return classic == null ? null : Adapter.toTyped(classic);
    };
  }
}
