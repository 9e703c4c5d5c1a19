package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.actors.Post;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tests.channel.ModelSender.Sent;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.TreeSet;

/** The receiving half of one end in a {@link Scenario}, and the rules for what it is handed. */
final class ModelReceiver {
  private static final int CANARY = -200;

  final TreeSet<Integer> arrived = new TreeSet<>();
  private final Rig rig;
  private final End end;
  private final ReceiveMode mode;
  private final List<Sent> peerSends;
  private final List<Offer> offers = new ArrayList<>();
  private final List<Offer> unanswered = new ArrayList<>();
  private final List<Post> posts = new ArrayList<>();
  private final Set<Integer> declined = new HashSet<>();
  private final Set<Object> supplied = new HashSet<>();
  private final List<TensorMessage> held = new ArrayList<>();
  private final List<TensorMessage> returned = new ArrayList<>();
  private int poolAcceptances;
  private int nextToPost;

  ModelReceiver(Rig rig, End end, Scenario.Setup setup, List<Sent> peerSends) {
    this.rig = rig;
    this.end = end;
    this.mode = setup.mode();
    this.peerSends = peerSends;
  }

  /** Answers an offer, or posts for what is likely to come next. A wrong guess is declined. */
  void supply(SplittableRandom random) {
    if (!unanswered.isEmpty()) {
      Offer offer = unanswered.remove(random.nextInt(unanswered.size()));
      if (random.nextInt(3) == 0) {
        poolAcceptances++;
        offer.acceptIntoPool();
      } else {
        offer.accept(
            ModelSender.memory(rig, peerSends.get(id(offer.metadata())).sizes, random).build(),
            newToken());
      }
    } else if (mode == ReceiveMode.POSTED && !peerSends.isEmpty()) {
      while (nextToPost < peerSends.size() && isKnownToHaveFailed(peerSends.get(nextToPost))) {
        nextToPost++;
      }
      long[] sizes = peerSends.get(Math.min(nextToPost++, peerSends.size() - 1)).sizes;
      posts.add(end.tell(Channel.post(ModelSender.memory(rig, sizes, random).build(), newToken())));
    }
  }

  void decline(SplittableRandom random) {
    if (!unanswered.isEmpty()) {
      Offer offer = unanswered.remove(random.nextInt(unanswered.size()));
      declined.add(id(offer.metadata()));
      offer.decline("the scenario says so");
    }
  }

  void cancel(SplittableRandom random) {
    if (!offers.isEmpty()) {
      Offer offer = recent(offers, random);
      declined.add(id(offer.metadata()));
      offer.cancel();
    } else if (!posts.isEmpty()) {
      end.tell(Channel.cancel(recent(posts, random)));
    }
  }

  void release(SplittableRandom random) {
    if (!held.isEmpty()) {
      try (TensorMessage message = held.remove(random.nextInt(held.size()))) {
        Patterns.check(message, id(message.metadata()));
      }
    }
  }

  /** Does whatever the peer's sends may be waiting for. */
  void unblock(SplittableRandom random) {
    while (!held.isEmpty()) {
      release(random);
    }
    while (!unanswered.isEmpty()) {
      supply(random);
    }
    if (supplied.isEmpty()) {
      supply(random);
    }
  }

  void onOffer(Offer offer) {
    assertThat(id(offer.metadata()))
        .isGreaterThan(offers.isEmpty() ? -1 : id(offers.get(offers.size() - 1).metadata()));
    offers.add(offer);
    unanswered.add(offer);
  }

  void onReceived(Received received) {
    TensorMessage message = received.message();
    int id = id(message.metadata());
    assertThat(arrived.ceiling(id)).as("a message that came before %d", id).isNull();
    assertThat(message.tensors().values().stream().mapToLong(Tensor::byteSize).toArray())
        .isEqualTo(peerSends.get(id).sizes);
    Patterns.check(message, id);
    arrived.add(id);
    held.add(id % 7 == 6 ? message.keep() : message);
    nextToPost = Math.max(nextToPost, id + 1);
    if (mode != ReceiveMode.POOL) {
      cameBack(received.token());
    }
  }

  void onReturned(Returned event) {
    cameBack(event.token());
    returned.add(Patterns.fill(event.memory(), CANARY));
  }

  boolean awaitsMemory() {
    return !supplied.isEmpty() || poolAcceptances > 0;
  }

  boolean mayHaveDeclined(Sent sent) {
    return mode == ReceiveMode.POSTED ? !returned.isEmpty() : declined.contains(sent.id);
  }

  /** Nothing wrote to memory after it came back. */
  void check() {
    held.forEach(message -> Patterns.check(message, id(message.metadata())));
    returned.forEach(memory -> Patterns.check(memory, CANARY));
  }

  private void cameBack(Object token) {
    assertThat(token == null ? poolAcceptances-- > 0 : supplied.remove(token))
        .as("memory came back only once")
        .isTrue();
  }

  private Object newToken() {
    Object token = new Object();
    supplied.add(token);
    return token;
  }

  private static boolean isKnownToHaveFailed(Sent sent) {
    return sent.answer != null && !sent.answer.succeeded();
  }

  private static <T> T recent(List<T> items, SplittableRandom random) {
    return items.get(Math.max(0, items.size() - 1 - random.nextInt(4)));
  }

  private static int id(Map<String, String> metadata) {
    return Integer.parseInt(metadata.get("id"));
  }
}
