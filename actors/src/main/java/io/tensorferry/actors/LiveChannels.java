package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/** The channels that still hold resources, which a shutdown must wait for. Thread-safe. */
final class LiveChannels {
  private final Map<ActorRef<Channel.Command>, CompletableFuture<Void>> channels =
      new ConcurrentHashMap<>();

  void add(ActorRef<Channel.Command> channel) {
    channels.put(channel, new CompletableFuture<>());
  }

  void remove(ActorRef<Channel.Command> channel) {
    CompletableFuture<Void> ended = channels.remove(channel);
    if (ended != null) {
      ended.complete(null);
    }
  }

  int count() {
    return channels.size();
  }

  void closeAll(Duration deadline) {
    channels.keySet().forEach(channel -> channel.tell(Channel.close(deadline)));
  }

  /** Completes when those that are live now have ended. */
  CompletableFuture<Void> whenEnded() {
    return CompletableFuture.allOf(channels.values().toArray(new CompletableFuture<?>[0]));
  }
}
