package io.tensorferry.actors.internal.akka;

import static java.util.Objects.requireNonNullElse;

import akka.actor.typed.ActorRef;
import akka.actor.typed.javadsl.Adapter;
import java.lang.ref.WeakReference;
import java.util.Collections;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.function.BiConsumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Remembers how each channel ended, for as long as anybody can still tell it something.
 * Thread-safe.
 *
 * @param <E> what a handler takes
 * @param <V> what is remembered
 */
public final class StoppedChannels<E, V> {
  /** Must not refer to its channel, or the weak key would never go. */
  private record Entry<E, V>(Supplier<@Nullable ActorRef<E>> handler, V ending) {}

  /** By the path object, which is reachable for as long as any reference to the channel is. */
  private final Map<akka.actor.ActorPath, Entry<E, V>> entries =
      Collections.synchronizedMap(new WeakHashMap<>());

  public void put(ActorRef<?> channel, ActorRef<E> handler, V ending) {
    entries.put(channel.path(), new Entry<>(weakly(handler), ending));
  }

  /**
   * Gives {@code action} its ending and its handler, or else {@code deadLetters}, if it is one of
   * ours.
   */
  public void ifKnown(
      akka.actor.ActorRef channel, ActorRef<E> deadLetters, BiConsumer<V, ActorRef<E>> action) {
    Entry<E, V> entry = entries.get(channel.path());
    if (entry != null) {
      action.accept(entry.ending, requireNonNullElse(entry.handler.get(), deadLetters));
    }
  }

  /**
   * A handler's reference reaches its behavior, even once it has stopped, and that may hold the
   * channel. Akka keeps a classic reference reachable for as long as its actor lives.
   */
  private static <E> Supplier<@Nullable ActorRef<E>> weakly(ActorRef<E> handler) {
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
