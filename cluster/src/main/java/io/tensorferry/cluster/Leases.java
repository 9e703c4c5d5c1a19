package io.tensorferry.cluster;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.internal.Timeouts;
import io.tensorferry.cluster.TensorClusterException.Kind;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.concurrent.ConcurrentHashMap;

/** The messages that this member holds for others, and its answers to their fetches. */
final class Leases {
  private final Node node;
  private final Map<String, TensorLease> open = new ConcurrentHashMap<>();

  Leases(Node node) {
    this.node = node;
    node.onTermination(() -> open.values().forEach(TensorLease::close));
  }

  TensorLease open(TensorMessage message, Duration duration) {
    Timeouts.check(duration);
    TensorRef ref = new TensorRef(node.self, Node.randomId());
    // Kept, or a received message would hold up its channel for as long as the lease lasts.
    TensorLease lease = new TensorLease(node, this, ref, Cargo.share(message).keep());
    message.close();
    open.put(ref.id, lease);
    lease.expireAfter(duration);
    return lease;
  }

  void forget(TensorRef ref) {
    open.remove(ref.id);
  }

  Behavior<Channel.Event> answering() {
    return Behaviors.setup(
        context ->
            Behaviors.receiveMessage(
                event -> {
                  if (event instanceof Channel.Received received) {
                    answer(received, context.getSelf());
                  } else if (event instanceof Channel.Answer answer) {
                    onAnswer(answer);
                  }
                  return Behaviors.same();
                }));
  }

  private void answer(Channel.Received received, ActorRef<Channel.Event> self) {
    TensorMessage request = received.message();
    request.close();
    if (!Requests.isRequest(request)) {
      return;
    }
    try {
      FetchRequest fetch = FetchRequest.from(request);
      TensorLease lease = open.get(fetch.id());
      try (TensorMessage result = lease == null ? null : lease.share(fetch.rows())) {
        if (result == null) {
          fail(
              received,
              request,
              Kind.NOT_LEASED,
              "it was released, has expired or never existed: ask its owner for a new TensorRef,"
                  + " or have it lease for longer");
        } else {
          received
              .channel()
              .tell(
                  Channel.send(Requests.reply(request, result))
                      .answerTo(self, request)
                      .within(fetch.timeout()));
        }
      }
    } catch (NoSuchElementException
        | IndexOutOfBoundsException
        | IllegalStateException
        | IllegalArgumentException e) {
      fail(received, request, Kind.BAD_RANGE, e.getMessage() + ": fetch rows that it has, or all");
    }
  }

  private static void onAnswer(Channel.Answer answer) {
    if (answer.token() instanceof TensorMessage request && answer.outcome() == Outcome.DECLINED) {
      fail(answer, request, Kind.NOT_DELIVERED, answer.reason());
    }
  }

  private static void fail(Channel.Event event, TensorMessage request, Kind kind, String reason) {
    event.channel().tell(Channel.send(Requests.fail(request, kind + ": " + reason)));
  }
}
