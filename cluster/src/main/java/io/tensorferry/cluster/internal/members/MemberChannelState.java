package io.tensorferry.cluster.internal.members;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** The manager's record of one name's channel with one member, and of who waits for it. */
final class MemberChannelState {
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

  MemberChannelState(Key key) {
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

  void fail(FailureKind.Exceptions exceptions, FailureKind kind, String reason) {
    String message = "no channel \"" + key.name + "\" with " + key.member + ": " + reason;
    waiting.forEach(result -> result.completeExceptionally(exceptions.create(kind, message)));
    waiting.clear();
  }
}
