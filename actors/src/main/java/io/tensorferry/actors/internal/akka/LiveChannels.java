package io.tensorferry.actors.internal.akka;

import akka.actor.typed.ActorRef;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * The channels that still hold resources, which a shutdown must wait for. Thread-safe.
 *
 * @param <C> their commands
 */
public final class LiveChannels<C> {
  /** One channel, which may not have been spawned yet. */
  public record Entry<C>(CompletableFuture<ActorRef<C>> spawned, CompletableFuture<Void> ended) {
    public void tell(C command) {
      var unused = spawned.thenAccept(channel -> channel.tell(command));
    }
  }

  /** By an object of the spawner's, since a channel may end before that has the reference to it. */
  private final Map<Object, Entry<C>> channels = new ConcurrentHashMap<>();

  /** Those that take one of the places that {@code max-channels} allows. */
  private final Set<Object> counted = ConcurrentHashMap.newKeySet();

  /** Takes one of {@code limit} places, if any is free. */
  public synchronized boolean tryCount(Object key, int limit) {
    return counted.size() < limit && counted.add(key);
  }

  public ActorRef<C> add(Object key, Supplier<ActorRef<C>> spawn) {
    Entry<C> entry = new Entry<>(new CompletableFuture<>(), new CompletableFuture<>());
    channels.put(key, entry);
    try {
      ActorRef<C> channel = spawn.get();
      entry.spawned.complete(channel);
      return channel;
    } catch (RuntimeException e) {
      remove(key);
      throw e;
    }
  }

  /** Frees a channel's place. Before its {@code Closed}, on which a user may open another. */
  public void uncount(Object key) {
    counted.remove(key);
  }

  public void remove(Object key) {
    uncount(key);
    Entry<C> entry = channels.remove(key);
    if (entry != null) {
      entry.ended.complete(null);
    }
  }

  public int count() {
    return channels.size();
  }

  /** Completes when those that are live now have ended. */
  public CompletableFuture<Void> whenEnded() {
    return forAll(Entry::ended);
  }

  public CompletableFuture<Void> forAll(Function<Entry<C>, CompletableFuture<?>> action) {
    return CompletableFuture.allOf(
        channels.values().stream().map(action).toArray(CompletableFuture<?>[]::new));
  }
}
