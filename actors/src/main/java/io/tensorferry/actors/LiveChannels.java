package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;

/** The channels that still hold resources, which a shutdown must wait for. Thread-safe. */
final class LiveChannels {
  private record Entry(
      CompletableFuture<ActorRef<Channel.Command>> spawned, CompletableFuture<Void> ended) {}

  /** By link, since a channel may end before its spawner has the reference to it. */
  private final Map<PeerLink, Entry> channels = new ConcurrentHashMap<>();

  ActorRef<Channel.Command> add(PeerLink link, Supplier<ActorRef<Channel.Command>> spawn) {
    Entry entry = new Entry(new CompletableFuture<>(), new CompletableFuture<>());
    channels.put(link, entry);
    try {
      ActorRef<Channel.Command> channel = spawn.get();
      entry.spawned.complete(channel);
      return channel;
    } catch (RuntimeException e) {
      remove(link);
      throw e;
    }
  }

  void remove(PeerLink link) {
    Entry entry = channels.remove(link);
    if (entry != null) {
      entry.ended.complete(null);
    }
  }

  int count() {
    return channels.size();
  }

  void closeAll(Duration deadline) {
    for (Entry entry : channels.values()) {
      var unused = entry.spawned.thenAccept(channel -> channel.tell(Channel.close(deadline)));
    }
  }

  /** Completes when those that are live now have ended. */
  CompletableFuture<Void> whenEnded() {
    return CompletableFuture.allOf(
        channels.values().stream().map(Entry::ended).toArray(CompletableFuture<?>[]::new));
  }
}
