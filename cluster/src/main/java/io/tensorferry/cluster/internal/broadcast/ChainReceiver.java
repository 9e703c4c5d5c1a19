package io.tensorferry.cluster.internal.broadcast;

import static java.util.Objects.requireNonNull;

import akka.actor.Address;
import akka.actor.Cancellable;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.cluster.internal.members.Fields;
import io.tensorferry.tensors.TensorMessage;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A recipient's part in a broadcast: takes the pieces straight into place or maps the whole
 * message, has a {@link ChainSender} pass it on, and delivers it. In the broadcasts' actor.
 *
 * <p>It outlives its work, since a member further up that goes round a dead one may ask again. It
 * then repeats the outcomes, and does not deliver twice.
 */
final class ChainReceiver {
  private record Upstream(ActorRef<Channel.Command> channel, long rank) {}

  /** The token of a piece's memory. */
  record PieceTarget(ChainReceiver receiver, long offset, long bytes) {}

  BroadcastHeader header;

  private final Broadcasts broadcasts;

  /** This member's, and those of the members after it. */
  private final Map<Address, String> outcomes = new HashMap<>();

  private @Nullable Upstream upstream;
  private @Nullable Admission admission;
  private @Nullable ChainSender sender;
  private @Nullable Cancellable budgetTimer;
  private @Nullable String endReason;

  /** Whether {@link #upstream} has been told where to start. */
  private boolean ready;

  private long arrivedBytes;
  private long acceptedBytes;
  private int openTargets;

  ChainReceiver(Broadcasts broadcasts, BroadcastHeader header) {
    this.broadcasts = broadcasts;
    this.header = header;
  }

  /** A member offers to send to this one. The one further up wins: it has gone round the other. */
  void onOpen(ActorRef<Channel.Command> channel, long rank) {
    Upstream offering = new Upstream(channel, rank);
    if (upstream != null && upstream.rank > rank) {
      tell(offering, Step.SUPERSEDED, Map.of());
      return;
    }
    if (upstream != null && upstream.rank < rank) {
      tell(upstream, Step.SUPERSEDED, Map.of());
    }
    upstream = offering;
    ready = false;
    report(outcomes);
    if (endReason != null) {
      refuse(endReason);
    } else if (admission == null) {
      admit();
    } else {
      proceed();
    }
  }

  /** Charges the topic's budget, if this has yet to and the budget allows. */
  void admit() {
    if (admission != null || endReason != null || upstream == null) {
      return;
    }
    Subscription subscription = broadcasts.subscription(header.topic());
    if (subscription == null) {
      end(Subscription.missing(header.topic()));
      return;
    }
    try {
      admission = subscription.tryAdmit(header.layout());
    } catch (IllegalStateException e) {
      end(String.valueOf(e.getMessage()));
      return;
    }
    if (admission != null) {
      if (budgetTimer != null) {
        budgetTimer.cancel();
        budgetTimer = null;
      }
      // A budget that has admitted one wakes nobody, so those that still wait must ask again.
      broadcasts.execute(broadcasts::admitWaiting);
      sender = new ChainSender(broadcasts, header, this::onNews);
      proceed();
    } else if (budgetTimer == null) {
      budgetTimer =
          broadcasts.after(broadcasts.local.settings.budgetTimeout, () -> giveUpOn(subscription));
    }
  }

  void onOffer(Channel.Offer offer, Step step, Fields fields) {
    if (endReason != null || admission == null) {
      offer.decline(endReason != null ? endReason : "it has not asked for pieces");
    } else if (!isFedBy(offer.channel(), fields)) {
      offer.decline(Step.SUPERSEDED.name());
    } else if (step == Step.WHOLE) {
      offer.acceptIntoPool();
    } else if (fields.number("offset") != acceptedBytes) {
      offer.decline("a piece came out of order");
    } else if (findMemory(admission)) {
      try (TensorMessage room = admission.memory().roomFor(acceptedBytes, offer.specs().values())) {
        offer.accept(room, new PieceTarget(this, acceptedBytes, offer.byteSize()));
      }
      acceptedBytes += offer.byteSize();
      openTargets++;
    } else {
      offer.decline(requireNonNull(endReason));
    }
  }

  /** The message stays the caller's. */
  void onWhole(Channel.Received whole, Fields fields) {
    // Since the offer, another member may have taken over and been told where to start.
    if (admission != null && arrivedBytes < byteSize() && isFedBy(whole.channel(), fields)) {
      admission.adopt(whole.message());
      arrivedBytes = byteSize();
      acceptedBytes = arrivedBytes;
      proceed();
    }
  }

  /** A piece's memory is back from the channel. */
  void onTargetBack(PieceTarget target, boolean filled) {
    openTargets--;
    if (filled && target.offset == arrivedBytes) {
      arrivedBytes += target.bytes;
    }
    proceed();
  }

  void onClosed(ActorRef<Channel.Command> channel) {
    if (upstream != null && upstream.channel.equals(channel)) {
      upstream = null;
      if (sender != null) {
        sender.pause();
        broadcasts.after(broadcasts.local.settings.budgetTimeout, this::letGoIfCutOff);
      }
    }
  }

  void end(String reason) {
    if (endReason != null) {
      return;
    }
    endReason = reason;
    release();
    broadcasts.onEnded(this);
    refuse(reason);
  }

  /**
   * A member that was gone round is not told, and would hold its topic's budget until the timeout.
   * If one does come to send to it after this, it starts again from the first byte.
   */
  private void letGoIfCutOff() {
    if (upstream != null || sender == null) {
      return;
    }
    if (sender.isSending() || openTargets > 0) {
      broadcasts.after(broadcasts.local.settings.budgetTimeout, this::letGoIfCutOff);
    } else {
      release();
      arrivedBytes = 0;
    }
  }

  private void release() {
    if (sender != null) {
      sender.stop();
      sender = null;
      requireNonNull(admission).release();
      admission = null;
    }
  }

  private boolean isFedBy(ActorRef<Channel.Command> channel, Fields fields) {
    return ready && new Upstream(channel, fields.number("rank")).equals(upstream);
  }

  /** Ends this if the pool has no room. */
  private boolean findMemory(Admission held) {
    try {
      held.memory();
      return true;
    } catch (RuntimeException e) {
      end(String.valueOf(e.getMessage()));
      return false;
    }
  }

  private long byteSize() {
    return header.layout().payloadBytes();
  }

  private void proceed() {
    ChainSender running = sender;
    Admission held = admission;
    // A message with no bytes has no piece that would find its memory.
    if (running == null || held == null || (byteSize() == 0 && !findMemory(held))) {
      return;
    }
    // Not while an earlier upstream's pieces are open: two channels would write the same memory.
    if (!ready && upstream != null && openTargets == 0) {
      ready = true;
      acceptedBytes = arrivedBytes;
      tell(
          upstream,
          Step.READY,
          Map.of("offset", Long.toString(arrivedBytes), Step.TAKES_WHOLE, ""));
      running.resume();
    }
    boolean complete = arrivedBytes == byteSize();
    if (complete) {
      held.seal();
    }
    if (arrivedBytes > 0) {
      running.provide(held.memory(), arrivedBytes);
    }
    if (complete && !outcomes.containsKey(broadcasts.local.self)) {
      onNews(Map.of(broadcasts.local.self, deliver(held.memory())));
    }
  }

  private String deliver(MessageBytes whole) {
    Subscription subscription = broadcasts.subscription(header.topic());
    if (subscription == null) {
      return Subscription.missing(header.topic());
    }
    subscription.subscriber.deliver().accept(header.source(), whole.whole());
    return Step.DELIVERED;
  }

  private void onNews(Map<Address, String> news) {
    outcomes.putAll(news);
    report(news);
    if (isSettled()) {
      end("it has finished");
    } else if (sender != null
        && sender.hasGivenWay()
        && outcomes.containsKey(broadcasts.local.self)) {
      // Whoever took the next member over may be cut off itself. Our upstream then outranks it.
      end("another member has taken the next one over");
    }
  }

  private void giveUpOn(Subscription subscription) {
    if (admission == null) {
      end(subscription.overBudget());
    }
  }

  private boolean isSettled() {
    return outcomes.size() > header.rank();
  }

  private void report(Map<Address, String> news) {
    if (upstream != null && !news.isEmpty()) {
      Map<String, String> fields = new HashMap<>();
      news.forEach((member, outcome) -> fields.put(Step.OUTCOME_OF + member, outcome));
      tell(upstream, Step.OUTCOMES, fields);
    }
  }

  /** Has upstream go round this member, if there is anything left to do. */
  private void refuse(String reason) {
    if (upstream != null && !isSettled()) {
      tell(upstream, Step.REFUSED, Map.of("reason", reason));
    }
  }

  private void tell(Upstream to, Step step, Map<String, String> fields) {
    to.channel.tell(Channel.send(step.message(header.id(), to.rank, fields).build()));
  }
}
