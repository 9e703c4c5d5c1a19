package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import java.time.Duration;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Supplier;

/** The channels that still hold resources, which a shutdown must wait for. Thread-safe. */
final class LiveChannels {
  private record Entry(
      CompletableFuture<ActorRef<Channel.Command>> spawned, CompletableFuture<Void> ended) {}

  /** By an object of the spawner's, since a channel may end before that has the reference to it. */
  private final Map<Object, Entry> channels = new ConcurrentHashMap<>();

  /** Those that take one of the places that {@code max-channels} allows. */
  private final Set<Object> counted = ConcurrentHashMap.newKeySet();

  /** Takes one of {@code limit} places, if any is free. */
  synchronized boolean tryCount(Object key, int limit) {
    return counted.size() < limit && counted.add(key);
  }

  ActorRef<Channel.Command> add(Object key, Supplier<ActorRef<Channel.Command>> spawn) {
    Entry entry = new Entry(new CompletableFuture<>(), new CompletableFuture<>());
    channels.put(key, entry);
    try {
      ActorRef<Channel.Command> channel = spawn.get();
      entry.spawned.complete(channel);
      return channel;
    } catch (RuntimeException e) {
      remove(key);
      throw e;
    }
  }

  /** Frees a channel's place. Before its {@code Closed}, on which a user may open another. */
  void uncount(Object key) {
    counted.remove(key);
  }

  void remove(Object key) {
    uncount(key);
    Entry entry = channels.remove(key);
    if (entry != null) {
      entry.ended.complete(null);
    }
  }

  int count() {
    return channels.size();
  }

  /**
   * Completes when no transfer or request that is open now is left, or when {@code deadline} does.
   */
  CompletableFuture<Void> finishTransfers(CompletableFuture<Void> deadline) {
    return forAll(entry -> finish(entry, new FinishTransfers(false), deadline));
  }

  /**
   * Closes each channel once it owes no reply, or {@code lastReplies} completes. The result
   * completes when those that are live now have ended.
   */
  CompletableFuture<Void> closeAll(CompletableFuture<Void> lastReplies, Duration deadline) {
    return forAll(
        entry -> {
          var unused =
              finish(entry, new FinishTransfers(true), lastReplies)
                  .thenRun(() -> tell(entry, Channel.close(deadline)));
          return entry.ended;
        });
  }

  /** Completes when those that are live now have ended. */
  CompletableFuture<Void> whenEnded() {
    return forAll(Entry::ended);
  }

  private CompletableFuture<Void> forAll(Function<Entry, CompletableFuture<?>> action) {
    return CompletableFuture.allOf(
        channels.values().stream().map(action).toArray(CompletableFuture<?>[]::new));
  }

  private static CompletableFuture<?> finish(
      Entry entry, FinishTransfers command, CompletableFuture<Void> deadline) {
    tell(entry, command);
    var unused = deadline.thenRun(() -> command.done.complete(null));
    return CompletableFuture.anyOf(command.done, entry.ended);
  }

  private static void tell(Entry entry, Channel.Command command) {
    var unused = entry.spawned.thenAccept(channel -> channel.tell(command));
  }
}
