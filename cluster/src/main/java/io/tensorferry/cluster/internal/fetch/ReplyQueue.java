package io.tensorferry.cluster.internal.fetch;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Send;
import io.tensorferry.cluster.internal.members.FailureKind;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.NoSuchElementException;

/**
 * Answers one member's fetches in order, a few at a time. A reply keeps its memory past the lease's
 * end, so a member that does not read could otherwise hold every version of a model here.
 */
final class ReplyQueue {
  /** No further reply starts while this much is on its way. */
  private static final long MAX_SENDING_BYTES = 32 << 20;

  /** What a request, a reply, and each of a reply's tensors and metadata entries count for. */
  private static final long OBJECT_BYTES = 1024;

  private record Waiting(TensorMessage request, long arrivedNs, long charge) {}

  /** {@code declinable} unless it is an error already. */
  private record Sending(TensorMessage request, long charge, boolean declinable) {}

  private final Leases leases;
  private final long heapShareBytes;
  private final ActorRef<Channel.Command> channel;
  private final ActorRef<Channel.Event> self;
  private final Deque<Waiting> waiting = new ArrayDeque<>();
  private long waitingBytes;
  private long sendingBytes;

  private ReplyQueue(
      Leases leases,
      long heapShareBytes,
      ActorRef<Channel.Command> channel,
      ActorRef<Channel.Event> self) {
    this.leases = leases;
    this.heapShareBytes = heapShareBytes;
    this.channel = channel;
    this.self = self;
  }

  /** The handler of the fetches' channels. */
  static Behavior<Channel.Event> forEachChannel(Leases leases, long heapShareBytes) {
    return Behaviors.setup(
        context -> {
          Map<ActorRef<Channel.Command>, ReplyQueue> queues = new HashMap<>();
          return Behaviors.receive(Channel.Event.class)
              .onAnyMessage(
                  event -> {
                    if (event instanceof Channel.Received) {
                      queues.computeIfAbsent(
                          event.channel(),
                          key -> new ReplyQueue(leases, heapShareBytes, key, context.getSelf()));
                    }
                    ReplyQueue queue =
                        event instanceof Channel.Closed
                            ? queues.remove(event.channel())
                            : queues.get(event.channel());
                    if (queue != null) {
                      queue.onEvent(event);
                    }
                    return Behaviors.same();
                  })
              .onSignal(
                  PostStop.class,
                  stop -> {
                    queues.values().forEach(ReplyQueue::clear);
                    return Behaviors.same();
                  })
              .build();
        });
  }

  private void onEvent(Channel.Event event) {
    if (event instanceof Channel.Received received) {
      add(received.message());
    } else if (event instanceof Channel.Answer answer && answer.token() instanceof Sending sent) {
      sendingBytes -= sent.charge;
      if (sent.declinable && answer.outcome() == Outcome.DECLINED) {
        fail(sent.request, FailureKind.NOT_DELIVERED, answer.reason());
      }
    } else if (event instanceof Channel.Closed) {
      clear();
    }
    while (sendingBytes < MAX_SENDING_BYTES && !waiting.isEmpty()) {
      Waiting next = waiting.removeFirst();
      waitingBytes -= next.charge;
      next.request.close();
      answer(next.request, Duration.ofNanos(System.nanoTime() - next.arrivedNs));
    }
  }

  private void add(TensorMessage request) {
    if (!Requests.isRequest(request)) {
      request.close();
      return;
    }
    long charge =
        OBJECT_BYTES + 2 * request.metadata().values().stream().mapToLong(String::length).sum();
    waiting.addLast(new Waiting(request, System.nanoTime(), charge));
    waitingBytes += charge;
    // Past its share it stays open, so that the channel's budget stops the member. Not sooner,
    // since that holds up the replies to this member's own fetches too.
    if (waitingBytes <= heapShareBytes) {
      request.close();
    }
  }

  private void clear() {
    waiting.forEach(each -> each.request.close());
    waiting.clear();
  }

  private void answer(TensorMessage request, Duration waited) {
    try {
      FetchRequest fetch = FetchRequest.from(request);
      Duration left = fetch.timeout().minus(waited);
      if (left.isNegative() || left.isZero()) {
        return;
      }
      try (TensorMessage result = leases.handlesFor(fetch)) {
        if (result == null) {
          fail(
              request,
              FailureKind.NOT_LEASED,
              "it was released, has expired or never existed: ask its owner for a new TensorRef,"
                  + " or have it lease for longer");
        } else {
          channel.tell(send(request, Requests.reply(request, result), true).within(left));
        }
      }
    } catch (NoSuchElementException
        | IndexOutOfBoundsException
        | IllegalStateException
        | IllegalArgumentException e) {
      fail(request, FailureKind.BAD_RANGE, e.getMessage() + ": fetch rows that it has, or all");
    }
  }

  private void fail(TensorMessage request, FailureKind kind, String reason) {
    channel.tell(send(request, Requests.fail(request, new Refusal(kind, reason).encode()), false));
  }

  private Send send(TensorMessage request, TensorMessage reply, boolean declinable) {
    long charge =
        reply.byteSize() + OBJECT_BYTES * (1L + reply.tensors().size() + reply.metadata().size());
    sendingBytes += charge;
    return Channel.send(reply).answerTo(self, new Sending(request, charge, declinable));
  }
}
