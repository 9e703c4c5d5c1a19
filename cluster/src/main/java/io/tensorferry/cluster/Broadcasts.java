package io.tensorferry.cluster;

import akka.actor.Address;
import akka.actor.Cancellable;
import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.Terminated;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.cluster.ClusterEvent.MemberEvent;
import akka.cluster.typed.Subscribe;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.internal.Timeouts;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The actor that runs all of one member's broadcasts, and hands each event to its {@link Origin},
 * {@link Relay} or {@link Feed}. As an executor, it runs tasks in that actor.
 */
final class Broadcasts implements Executor {
  static final String CHANNEL = "tensorferry:broadcast";

  private static final Logger LOG = LoggerFactory.getLogger(TensorCluster.class);

  /** How long past its deadline a broadcast is remembered, for messages that were on their way. */
  private static final Duration MEMORY = Duration.ofMinutes(1);

  private record Task(Runnable work)
      implements NoSerializationVerificationNeeded, DeadLetterSuppression {}

  private record Subscriber(String topic, ActorRef<Broadcast.Received> actor)
      implements NoSerializationVerificationNeeded {}

  private record Sent(Consumer<Channel.Answer> onAnswer) {}

  /** The rank tells a source from the same member as a recipient. */
  private record FeedKey(String id, long rank) {}

  final Node node;

  private final Map<String, Subscription> subscriptions = new HashMap<>();
  private final Set<Origin> origins = new HashSet<>();
  private final Map<FeedKey, Feed> feeds = new HashMap<>();
  private final Map<String, Relay> relays = new HashMap<>();
  private final Set<Relay> workingRelays = new LinkedHashSet<>();
  private final ActorRef<Object> self;

  Broadcasts(Node node) {
    this.node = node;
    self = node.spawn(Behaviors.setup(this::running), "tensorferry-broadcasts");
    node.serve(CHANNEL, self.narrow(), ClusterSettings.forBroadcasts(node.ferry.settings()));
  }

  /** On any thread. */
  void subscribe(String topic, ActorRef<Broadcast.Received> subscriber) {
    self.tell(new Subscriber(topic, subscriber));
  }

  /** On any thread. */
  CompletableFuture<Broadcast.Report> start(
      String topic, TensorMessage message, Collection<Address> members, Duration timeout) {
    long deadlineNs = System.nanoTime() + Timeouts.check(timeout).toNanos();
    // With one order for all chains, no two can wait for each other's budget. It also keeps the
    // members of one host together.
    List<Address> route =
        members.stream()
            .map(node::resolve)
            .distinct()
            .sorted(Comparator.comparing(Address::toString))
            .toList();
    route.forEach(member -> Fields.parseAddress(member.toString()));
    Cargo cargo = Cargo.of(message);
    Waybill waybill =
        new Waybill(Node.randomId(), topic, node.self, cargo.descriptor(), route, deadlineNs);
    CompletableFuture<Broadcast.Report> report = node.newResult();
    execute(
        () -> {
          Origin origin = new Origin(this, waybill, cargo, report);
          origins.add(origin);
          var unused = report.thenRun(() -> origins.remove(origin));
          origin.start();
        });
    return report;
  }

  @Override
  public void execute(Runnable work) {
    self.tell(new Task(work));
  }

  Cancellable after(Duration delay, Runnable work) {
    return node.after(delay, () -> execute(work));
  }

  CompletableFuture<ActorRef<Channel.Command>> channelTo(Address member) {
    return node.open(CHANNEL, member);
  }

  void send(
      ActorRef<Channel.Command> channel,
      TensorMessage message,
      Waybill waybill,
      Consumer<Channel.Answer> onAnswer) {
    channel.tell(
        Channel.send(message).answerTo(self, new Sent(onAnswer)).within(waybill.remaining()));
  }

  @Nullable Subscription subscription(String topic) {
    return subscriptions.get(topic);
  }

  void add(Feed feed) {
    feeds.put(new FeedKey(feed.waybill.id(), feed.waybill.rank()), feed);
  }

  void remove(Feed feed) {
    feeds.remove(new FeedKey(feed.waybill.id(), feed.waybill.rank()));
  }

  void onEnded(Relay relay) {
    workingRelays.remove(relay);
  }

  void admitWaiting() {
    List.copyOf(workingRelays).forEach(Relay::admit);
  }

  private Behavior<Object> running(ActorContext<Object> context) {
    node.cluster
        .subscriptions()
        .tell(Subscribe.create(context.getSelf().narrow(), MemberEvent.class));
    return Behaviors.receive(Object.class)
        .onAnyMessage(
            message -> {
              onMessage(message, context);
              return Behaviors.same();
            })
        .onSignal(
            Terminated.class,
            stopped -> {
              Object gone = stopped.getRef();
              subscriptions.values().removeIf(each -> gone.equals(each.subscriber));
              admitWaiting();
              return Behaviors.same();
            })
        .onSignal(
            PostStop.class,
            signal -> {
              List.copyOf(origins).forEach(Origin::end);
              List.copyOf(workingRelays).forEach(relay -> relay.end("it is shutting down"));
              return Behaviors.same();
            })
        .build();
  }

  private void onMessage(Object message, ActorContext<Object> context) {
    if (message instanceof Task task) {
      task.work.run();
    } else if (message instanceof Channel.Event event) {
      onEvent(event);
    } else if (message instanceof Subscriber subscriber) {
      context.watch(subscriber.actor);
      subscriptions.put(subscriber.topic, new Subscription(this, subscriber.actor));
    } else if (message instanceof MemberEvent event && Roster.isDeparture(event)) {
      for (Relay relay : List.copyOf(workingRelays)) {
        if (relay.waybill.source().equals(event.member().address())) {
          relay.end("the source has left the cluster");
        }
      }
    }
  }

  private void onEvent(Channel.Event event) {
    if (event instanceof Channel.Offer offer) {
      onOffer(offer);
    } else if (event instanceof Channel.Received received) {
      onReceived(received);
    } else if (event instanceof Channel.Returned returned) {
      returned.memory().close();
      if (returned.token() instanceof Relay.Slot slot) {
        slot.relay().onSlot(slot, false);
      }
    } else if (event instanceof Channel.Answer answer && answer.token() instanceof Sent sent) {
      sent.onAnswer.accept(answer);
    } else if (event instanceof Channel.Closed closed) {
      workingRelays.forEach(relay -> relay.onClosed(closed.channel()));
      List.copyOf(feeds.values()).forEach(feed -> feed.onClosed(closed.channel(), closed.reason()));
    }
  }

  private void onOffer(Channel.Offer offer) {
    if (!Step.PIECE.name().equals(offer.metadata().get("step"))) {
      offer.acceptIntoPool();
      return;
    }
    try {
      Fields fields = new Fields(offer.metadata());
      Relay relay = relays.get(fields.text("id"));
      if (relay == null) {
        offer.decline("it knows no such broadcast");
      } else {
        relay.onOffer(offer, fields);
      }
    } catch (IllegalArgumentException e) {
      offer.decline(String.valueOf(e.getMessage()));
    }
  }

  private void onReceived(Channel.Received received) {
    if (received.token() instanceof Relay.Slot slot) {
      received.message().close();
      slot.relay().onSlot(slot, true);
      return;
    }
    try (TensorMessage message = received.message()) {
      Fields fields = new Fields(message.metadata());
      Step step = Step.valueOf(fields.text("step"));
      FeedKey key = new FeedKey(fields.text("id"), fields.number("rank"));
      Feed feed = feeds.get(key);
      if (step == Step.OPEN) {
        relayFor(Waybill.from(message)).onOpen(received.channel(), key.rank);
      } else if (feed != null) {
        feed.onStep(received.channel(), step, fields);
      }
    } catch (IllegalArgumentException | NoSuchElementException | ProtocolException e) {
      LOG.warn("Ignored a bad broadcast message: {}", Text.reason(String.valueOf(e.getMessage())));
    }
  }

  private Relay relayFor(Waybill waybill) {
    Relay known = relays.get(waybill.id());
    if (known != null) {
      return known;
    }
    Relay relay = new Relay(this, waybill);
    relays.put(waybill.id(), relay);
    workingRelays.add(relay);
    after(
        waybill.remaining(),
        () -> {
          relay.end("the timeout passed: allow longer");
          after(MEMORY, () -> relays.remove(relay.waybill.id()));
        });
    return relay;
  }
}
