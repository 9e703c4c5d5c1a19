package io.tensorferry.cluster.internal.broadcast;

import akka.actor.Address;
import akka.actor.Cancellable;
import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.Terminated;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.AskPattern;
import akka.actor.typed.javadsl.Behaviors;
import akka.cluster.ClusterEvent.MemberEvent;
import akka.cluster.typed.Subscribe;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.internal.akka.Timeouts;
import io.tensorferry.cluster.internal.members.ClusterSettings;
import io.tensorferry.cluster.internal.members.Fields;
import io.tensorferry.cluster.internal.members.LocalMember;
import io.tensorferry.cluster.internal.members.Membership;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.SharedBudget;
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
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The actor that runs all of one member's broadcasts, and hands each event to its {@link
 * ChainSource}, {@link ChainReceiver} or {@link ChainSender}. As an executor, it runs tasks in that
 * actor.
 */
public final class Broadcasts implements Executor {
  static final String CHANNEL = "tensorferry:broadcast";

  private static final Logger LOG = LoggerFactory.getLogger("io.tensorferry.cluster.TensorCluster");

  /** How long past its deadline a broadcast is remembered, for messages that were on their way. */
  private static final Duration MEMORY = Duration.ofMinutes(1);

  private static final String TOO_MANY =
      "this source's recent broadcasts fill their share of its heap: broadcast less often or with a shorter timeout, or give that member more heap";

  private record Task(Runnable work)
      implements NoSerializationVerificationNeeded, DeadLetterSuppression {}

  /** {@code deliver} gives a message and its source to the actor. */
  record Subscriber(String topic, ActorRef<?> actor, BiConsumer<Address, TensorMessage> deliver)
      implements NoSerializationVerificationNeeded {}

  /** The way to the next member of a chain. */
  record Hop(ActorRef<Channel.Command> channel, boolean sharesMemory) {}

  private record Sent(Consumer<Channel.Answer> onAnswer) {}

  /** The rank tells a source from the same member as a recipient. */
  private record SenderKey(String id, long rank) {}

  final LocalMember local;
  final Allocator pool;

  /** Keeps the topics together to half of the pool's cap, whatever their own budgets. */
  final SharedBudget allTopics;

  private final Map<String, Subscription> subscriptions = new HashMap<>();
  private final Set<ChainSource> sources = new HashSet<>();
  private final Map<SenderKey, ChainSender> senders = new HashMap<>();
  private final Map<String, ChainReceiver> receivers = new HashMap<>();
  private final Set<ChainReceiver> workingReceivers = new LinkedHashSet<>();
  private final HeapShares heap;
  private final ActorRef<Object> self;

  public Broadcasts(LocalMember local) {
    this.local = local;
    pool = TensorAccess.get().allocator(local.ferry.pool());
    allTopics = new SharedBudget(Long.MAX_VALUE / 4, pool.cap());
    heap = new HeapShares(local.settings.heapShareBytes);
    self = local.spawn(Behaviors.setup(this::running), "tensorferry-broadcasts");
    local.serve(CHANNEL, self.narrow(), ClusterSettings.forBroadcasts(local.ferry.settings()));
  }

  /** On any thread. */
  public void subscribe(
      String topic, ActorRef<?> subscriber, BiConsumer<Address, TensorMessage> deliver) {
    self.tell(new Subscriber(topic, subscriber, deliver));
  }

  /** On any thread. */
  public CompletableFuture<BroadcastResult> start(
      String topic, TensorMessage message, Collection<Address> members, Duration timeout) {
    long deadlineNs = System.nanoTime() + Timeouts.check(timeout).toNanos();
    // With one order for all chains, no two can wait for each other's budget. It also keeps the
    // members of one host together.
    List<Address> route =
        members.stream()
            .map(local::resolve)
            .distinct()
            .sorted(Comparator.comparing(Address::toString))
            .toList();
    route.forEach(member -> Fields.parseAddress(member.toString()));
    MessageBytes memory = MessageBytes.of(message);
    String excess = memory.descriptor().excess();
    if (excess != null) {
      memory.release();
      throw new IllegalArgumentException(excess);
    }
    BroadcastHeader header =
        new BroadcastHeader(
            LocalMember.randomId(), topic, local.self, memory.descriptor(), route, deadlineNs);
    CompletableFuture<BroadcastResult> report = local.newResult();
    execute(
        () -> {
          ChainSource source = new ChainSource(this, header, memory, report);
          sources.add(source);
          var unused = report.thenRun(() -> sources.remove(source));
          source.start();
        });
    return report;
  }

  @Override
  public void execute(Runnable work) {
    self.tell(new Task(work));
  }

  Cancellable after(Duration delay, Runnable work) {
    return local.after(delay, () -> execute(work));
  }

  CompletableFuture<Hop> hopTo(Address member, BroadcastHeader header) {
    return local
        .open(CHANNEL, member)
        .thenCompose(
            channel ->
                AskPattern.ask(
                        channel, Channel::inspect, header.remaining(), local.system.scheduler())
                    // If the channel has just closed, the first send finds that out.
                    .handle(
                        (info, closed) ->
                            new Hop(channel, info != null && info.handOverProblem().isEmpty())));
  }

  void send(
      ActorRef<Channel.Command> channel,
      TensorMessage message,
      BroadcastHeader header,
      Consumer<Channel.Answer> onAnswer) {
    channel.tell(
        Channel.send(message).answerTo(self, new Sent(onAnswer)).within(header.remaining()));
  }

  @Nullable Subscription subscription(String topic) {
    return subscriptions.get(topic);
  }

  void add(ChainSender sender) {
    senders.put(new SenderKey(sender.header.id(), sender.header.rank()), sender);
  }

  void remove(ChainSender sender) {
    senders.remove(new SenderKey(sender.header.id(), sender.header.rank()));
  }

  void onEnded(ChainReceiver receiver) {
    workingReceivers.remove(receiver);
    BroadcastHeader kept = receiver.header.withoutLayout();
    heap.replace(receiver.header, kept);
    receiver.header = kept;
  }

  void admitWaiting() {
    List.copyOf(workingReceivers).forEach(ChainReceiver::admit);
  }

  private Behavior<Object> running(ActorContext<Object> context) {
    local
        .cluster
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
              for (Subscription each : List.copyOf(subscriptions.values())) {
                if (gone.equals(each.subscriber.actor)) {
                  replaceSubscription(each.subscriber.topic, null);
                }
              }
              return Behaviors.same();
            })
        .onSignal(
            PostStop.class,
            signal -> {
              List.copyOf(sources).forEach(ChainSource::end);
              List.copyOf(workingReceivers)
                  .forEach(receiver -> receiver.end("it is shutting down"));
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
      replaceSubscription(subscriber.topic, new Subscription(this, subscriber));
    } else if (message instanceof MemberEvent event && Membership.isDeparture(event)) {
      for (ChainReceiver receiver : List.copyOf(workingReceivers)) {
        if (receiver.header.source().equals(event.member().address())) {
          receiver.end("the source has left the cluster");
        }
      }
    }
  }

  private void replaceSubscription(String topic, @Nullable Subscription next) {
    Subscription earlier =
        next == null ? subscriptions.remove(topic) : subscriptions.put(topic, next);
    if (earlier != null) {
      earlier.end();
      admitWaiting();
    }
  }

  private void onEvent(Channel.Event event) {
    if (event instanceof Channel.Offer offer) {
      onOffer(offer);
    } else if (event instanceof Channel.Received received) {
      onReceived(received);
    } else if (event instanceof Channel.Returned returned) {
      returned.memory().close();
      if (returned.token() instanceof ChainReceiver.PieceTarget target) {
        target.receiver().onTargetBack(target, false);
      }
    } else if (event instanceof Channel.Answer answer && answer.token() instanceof Sent sent) {
      sent.onAnswer.accept(answer);
    } else if (event instanceof Channel.Closed closed) {
      workingReceivers.forEach(receiver -> receiver.onClosed(closed.channel()));
      List.copyOf(senders.values())
          .forEach(sender -> sender.onClosed(closed.channel(), closed.reason()));
    }
  }

  private void onOffer(Channel.Offer offer) {
    String step = offer.metadata().getOrDefault("step", "");
    if (!Step.PIECE.name().equals(step) && !Step.WHOLE.name().equals(step)) {
      offer.acceptIntoPool();
      return;
    }
    try {
      Fields fields = new Fields(offer.metadata());
      ChainReceiver receiver = receivers.get(fields.text("id"));
      if (receiver == null) {
        offer.decline("it knows no such broadcast");
      } else {
        receiver.onOffer(offer, Step.valueOf(step), fields);
      }
    } catch (IllegalArgumentException e) {
      offer.decline(String.valueOf(e.getMessage()));
    }
  }

  private void onReceived(Channel.Received received) {
    if (received.token() instanceof ChainReceiver.PieceTarget target) {
      received.message().close();
      target.receiver().onTargetBack(target, true);
      return;
    }
    try (TensorMessage message = received.message()) {
      Fields fields = new Fields(message.metadata());
      Step step = Step.valueOf(fields.text("step"));
      SenderKey key = new SenderKey(fields.text("id"), fields.number("rank"));
      ChainSender sender = senders.get(key);
      ChainReceiver receiver = receivers.get(key.id);
      if (step == Step.OPEN) {
        onOpen(BroadcastHeader.from(message), received.channel(), key.rank);
      } else if (step == Step.WHOLE && receiver != null) {
        receiver.onWhole(received, fields);
      } else if (sender != null) {
        sender.onStep(received.channel(), step, fields);
      }
    } catch (IllegalArgumentException | NoSuchElementException | ProtocolException e) {
      LOG.warn("Ignored a bad broadcast message: {}", Text.reason(String.valueOf(e.getMessage())));
    }
  }

  private void onOpen(BroadcastHeader header, ActorRef<Channel.Command> channel, long rank) {
    ChainReceiver known = receivers.get(header.id());
    if (known != null) {
      known.onOpen(channel, rank);
    } else if (heap.tryAdd(header)) {
      newReceiver(header).onOpen(channel, rank);
    } else {
      channel.tell(
          Channel.send(
              Step.REFUSED.message(header.id(), rank, Map.of("reason", TOO_MANY)).build()));
    }
  }

  private ChainReceiver newReceiver(BroadcastHeader header) {
    ChainReceiver receiver = new ChainReceiver(this, header);
    receivers.put(header.id(), receiver);
    workingReceivers.add(receiver);
    after(
        header.remaining(),
        () -> {
          receiver.end("the timeout passed: allow longer");
          after(MEMORY, () -> forget(receiver));
        });
    return receiver;
  }

  private void forget(ChainReceiver receiver) {
    receivers.remove(receiver.header.id());
    heap.remove(receiver.header);
  }
}
