package io.tensorferry.examples.kvcache;

import static io.tensorferry.examples.Programs.check;

import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.IntBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;

/** Answers each offer with free blocks of its own cache, waiting for some if it must. */
public final class Decoder {
  private static final int CACHE_BLOCKS = 2 * PagedCache.BLOCKS_PER_REQUEST + 1000;
  private static final int FIRST_EVICTED = 14;

  private final PagedCache cache;
  private final Queue<Channel.Offer> waiting = new ArrayDeque<>();
  private final List<Integer> finished = new ArrayList<>();
  private int returned;
  private boolean agreed;

  private Decoder(TensorPool pool) {
    cache = new PagedCache(pool, CACHE_BLOCKS, 2);
  }

  public static void main(String[] args) {
    Programs.run(
        Behaviors.<Channel.Event>setup(context -> listen(context, Endpoint.parse(args[0]))));
  }

  /** The requests that the decoder gives up on their way. */
  static boolean isEvicted(int request) {
    return request % 20 == FIRST_EVICTED;
  }

  private static Behavior<Channel.Event> listen(ActorContext<Channel.Event> context, Endpoint at) {
    Tensorferry ferry = Tensorferry.get(context.getSystem());
    ChannelSettings settings = ferry.settings().withReceiveMode(ReceiveMode.OFFERS);
    Programs.announce(ferry.listen(at, context.getSelf(), settings));
    Decoder decoder = new Decoder(ferry.pool());
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Offer.class, decoder::onOffer)
        .onMessage(Channel.Received.class, decoder::onReceived)
        .onMessage(Channel.Returned.class, decoder::onReturned)
        .onMessage(Channel.Closed.class, decoder::onClosed)
        .build();
  }

  private Behavior<Channel.Event> onOffer(Channel.Offer offer) {
    if (offer.specs().equals(Map.of("kv", PagedCache.REQUEST))) {
      waiting.add(offer);
      acceptWhatFits();
    } else if (offer.specs().containsKey("delivered")) {
      offer.acceptIntoPool();
    } else {
      offer.decline("expected one tensor kv of " + PagedCache.REQUEST);
    }
    return Behaviors.same();
  }

  // Oldest first: messages are delivered in order, so a later one must not take the last blocks.
  private void acceptWhatFits() {
    while (!waiting.isEmpty() && cache.hasRoom()) {
      Channel.Offer offer = waiting.remove();
      int request = number(offer.metadata());
      if (request == FIRST_EVICTED) {
        offer.cancel(); // Before the acceptance, a cancel is always in time.
        continue;
      }
      int[] blocks = cache.take();
      offer.accept(TensorMessage.of("kv", cache.join(blocks)), blocks);
      if (isEvicted(request)) {
        offer.cancel(); // The blocks stay in use until they are Returned.
      }
    }
  }

  private Behavior<Channel.Event> onReceived(Channel.Received received) {
    try (TensorMessage message = received.message()) {
      if (received.token() instanceof int[] blocks) {
        int request = number(message.metadata());
        cache.verify(request, blocks);
        finished.add(request);
        reuse(blocks);
      } else {
        IntBuffer ours = IntBuffer.wrap(finished.stream().mapToInt(Integer::intValue).toArray());
        agreed = message.tensor("delivered").ints().equals(ours);
      }
    }
    return Behaviors.same();
  }

  private Behavior<Channel.Event> onReturned(Channel.Returned event) {
    event.memory().close();
    if (event.token() instanceof int[] blocks) {
      returned++;
      reuse(blocks); // Nothing can write to them any more.
    }
    return Behaviors.same();
  }

  private void reuse(int[] blocks) {
    cache.release(blocks);
    acceptWhatFits();
  }

  private Behavior<Channel.Event> onClosed(Channel.Closed closed) {
    check(closed.succeeded(), closed.toString());
    check(agreed, "the two ends disagree on which requests were delivered");
    cache.close();
    System.out.printf(
        "checked every byte of %d requests, and got the blocks of %d back%n",
        finished.size(), returned);
    return Behaviors.stopped();
  }

  private static int number(Map<String, String> metadata) {
    return Integer.parseInt(metadata.get("request"));
  }
}
