package io.tensorferry.examples.kvcache;

import static io.tensorferry.examples.Programs.check;
import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** Lends each request's blocks to the channel, and reuses them as soon as it has the answer. */
public final class Prefill {
  private static final int REQUESTS = 60;
  private static final int CACHE_BLOCKS = 3 * PagedCache.BLOCKS_PER_REQUEST + 1000;
  private static final Duration DEADLINE = Duration.ofMinutes(1);

  /** The token of a send: all that its answer needs. */
  private static final class Request {
    final int number;
    final int[] blocks;

    Request(int number, int[] blocks) {
      this.number = number;
      this.blocks = blocks;
    }
  }

  private final ActorRef<Channel.Event> self;
  private final TensorPool pool;
  private final PagedCache cache;
  private final ActorRef<Channel.Command> channel;
  private final Map<Integer, Send> open = new HashMap<>();
  private final List<Integer> delivered = new ArrayList<>();
  private int started;

  private Prefill(ActorContext<Channel.Event> context, Endpoint decoder) {
    Tensorferry ferry = Tensorferry.get(context.getSystem());
    self = context.getSelf();
    pool = ferry.pool();
    cache = new PagedCache(pool, CACHE_BLOCKS, 1);
    channel = ferry.connect(decoder, self);
  }

  public static void main(String[] args) {
    Programs.run(
        Behaviors.<Channel.Event>setup(
            context -> new Prefill(context, Endpoint.parse(args[0])).start()));
  }

  /** One request in twenty is cancelled here, and another by the decoder. */
  private static boolean isAbandoned(int request) {
    return request % 20 == 4;
  }

  private static boolean isCancelled(int request) {
    return isAbandoned(request) || Decoder.isEvicted(request);
  }

  private Behavior<Channel.Event> start() {
    fillTheCache();
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Answer.class, this::onAnswer)
        .onMessage(Channel.Closed.class, this::onClosed)
        .build();
  }

  private void fillTheCache() {
    while (started < REQUESTS && cache.hasRoom()) {
      Request request = new Request(started++, cache.take());
      cache.compute(request.number, request.blocks);
      lend(request);
    }
  }

  private void lend(Request request) {
    try (TensorMessage message =
        TensorMessage.builder()
            .add("kv", cache.join(request.blocks))
            .metadata("request", Integer.toString(request.number))
            .build()) {
      Send send = Channel.lend(message, self, request).confirmDelivery().within(DEADLINE);
      open.put(request.number, send);
      channel.tell(send);
    }
  }

  private Behavior<Channel.Event> onAnswer(Channel.Answer answer) {
    Request request = (Request) requireNonNull(answer.token());
    open.remove(request.number);
    cache.release(request.blocks); // Whatever the outcome, the channel is done with them.
    switch (answer.outcome()) {
      case DELIVERED -> delivered.add(request.number);
      case NOT_SENT -> check(isAbandoned(request.number), answer.reason());
      case DECLINED -> check(Decoder.isEvicted(request.number), answer.reason());
      default -> throw new IllegalStateException(answer.toString());
    }
    cancelIfAbandoned(request.number + 1); // That one is on its way just now.
    fillTheCache();
    if (open.isEmpty()) {
      int[] numbers = delivered.stream().mapToInt(Integer::intValue).sorted().toArray();
      channel.tell(Channel.send(TensorMessage.of("delivered", pool.copyOf(numbers))));
      channel.tell(Channel.close());
    }
    return Behaviors.same();
  }

  private void cancelIfAbandoned(int request) {
    Send send = open.get(request);
    if (send != null && isAbandoned(request)) {
      channel.tell(Channel.cancel(send)); // Its blocks stay in use until its answer.
    }
  }

  private Behavior<Channel.Event> onClosed(Channel.Closed closed) {
    check(!closed.reason().isFailure(), closed.reason().message());
    cache.close();
    System.out.printf(
        "of %d requests, %d were cancelled, %d of them in time%n",
        started,
        IntStream.range(0, started).filter(Prefill::isCancelled).count(),
        started - delivered.size());
    return Behaviors.stopped();
  }
}
