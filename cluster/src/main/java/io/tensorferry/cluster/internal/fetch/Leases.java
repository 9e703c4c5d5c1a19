package io.tensorferry.cluster.internal.fetch;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.internal.Timeouts;
import io.tensorferry.cluster.internal.members.FailureKind;
import io.tensorferry.cluster.internal.members.LocalMember;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.concurrent.ConcurrentHashMap;

/** The messages that this member holds for others, and its answers to their fetches. */
public final class Leases {
  private final LocalMember local;
  private final Map<String, LeasedMessage> open = new ConcurrentHashMap<>();

  public Leases(LocalMember local) {
    this.local = local;
    local.onTermination(() -> open.values().forEach(LeasedMessage::close));
  }

  public LeasedMessage open(TensorMessage message, Duration duration) {
    Timeouts.check(duration);
    String id = LocalMember.randomId();
    // Kept, or a received message would hold up its channel for as long as the lease lasts.
    LeasedMessage lease = new LeasedMessage(local, this, id, LeasedMessage.share(message).keep());
    message.close();
    open.put(id, lease);
    lease.expireAfter(duration);
    return lease;
  }

  void forget(String id) {
    open.remove(id);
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
      LeasedMessage lease = open.get(fetch.id());
      try (TensorMessage result = lease == null ? null : lease.handlesTo(fetch.rows())) {
        if (result == null) {
          fail(
              received,
              request,
              FailureKind.NOT_LEASED,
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
      fail(
          received,
          request,
          FailureKind.BAD_RANGE,
          e.getMessage() + ": fetch rows that it has, or all");
    }
  }

  private static void onAnswer(Channel.Answer answer) {
    if (answer.token() instanceof TensorMessage request && answer.outcome() == Outcome.DECLINED) {
      fail(answer, request, FailureKind.NOT_DELIVERED, answer.reason());
    }
  }

  private static void fail(
      Channel.Event event, TensorMessage request, FailureKind kind, String reason) {
    event.channel().tell(Channel.send(Requests.fail(request, kind + ": " + reason)));
  }
}
