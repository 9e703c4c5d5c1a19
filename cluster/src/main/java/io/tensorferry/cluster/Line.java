package io.tensorferry.cluster;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.cluster.TensorClusterException.Kind;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** The switchboard's record of one name's channel with one member, and of who waits for it. */
final class Line {
  record Key(String name, Address member) {}

  final Key key;
  final long openedNs = System.nanoTime();
  long askedNs = openedNs;

  /** Null until one end has dialled. */
  @Nullable ActorRef<Channel.Command> channel;

  boolean established;

  /** What the other member last said stands in the way. */
  @Nullable String obstacle;

  private final List<CompletableFuture<ActorRef<Channel.Command>>> waiting = new ArrayList<>();

  Line(Key key) {
    this.key = key;
  }

  void await(CompletableFuture<ActorRef<Channel.Command>> result) {
    askedNs = System.nanoTime();
    if (established) {
      result.complete(channel);
    } else {
      waiting.add(result);
    }
  }

  void establish() {
    established = true;
    waiting.forEach(result -> result.complete(channel));
    waiting.clear();
  }

  void fail(Kind kind, String reason) {
    String message = "no channel \"" + key.name + "\" with " + key.member + ": " + reason;
    waiting.forEach(
        result -> result.completeExceptionally(new TensorClusterException(kind, message)));
    waiting.clear();
  }
}
