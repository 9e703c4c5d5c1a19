package io.tensorferry.actors.direct;

import static io.tensorferry.actors.direct.Bridge.TERMINATED;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.internal.akka.Asks;
import io.tensorferry.actors.internal.akka.ChannelAccess;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.scope.TakesRefusal;
import io.tensorferry.tensors.TensorMessage;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A channel's handler: turns its events into the completion of stages. Events come on one thread at
 * a time, and transfers start on any. No stage completes under the lock.
 */
final class ChannelHandler {
  /** Expired offers would pile up for a user who never asks. Past this, the oldest is declined. */
  private static final int MAX_OFFERS = 1 << 16;

  /** A first connection that fails like this is a mistake, which waiting would only hide. */
  private static final Set<CloseReason.Kind> REFUSALS =
      Set.of(
          CloseReason.Kind.REJECTED,
          CloseReason.Kind.UNAUTHENTICATED,
          CloseReason.Kind.INCOMPATIBLE);

  /** The channel's budget bounds these. */
  final Inbox<TensorMessage> messages =
      new Inbox<>(Integer.MAX_VALUE, Requests::isCancelled, TensorMessage::close);

  final Inbox<Channel.Offer> offers = new Inbox<>(MAX_OFFERS, Channel.Offer::cancel);
  final CompletableFuture<ChannelInfo> established = new CompletableFuture<>();
  final CompletableFuture<Channel.Closed> closed = new CompletableFuture<>();
  final Asks requests;
  final ActorRef<Object> self;

  /** The token of a transfer. Identity tells them apart. */
  final class Pending implements TakesRefusal {
    final CompletableFuture<Outcome> sent = new CompletableFuture<>();
    final CompletableFuture<TensorMessage> received = new CompletableFuture<>();

    @Override
    public void onRefused(Reason reason) {
      fail(Outcome.NOT_SENT, reason);
    }

    private void fail(Outcome outcome, Reason reason) {
      forget(this);
      Channel.Closed last = end;
      Exception failure =
          new TransferFailedException(outcome, reason, last == null ? null : last.reason());
      sent.completeExceptionally(failure);
      received.completeExceptionally(failure);
    }
  }

  private record Failure(Pending transfer, Outcome outcome, Reason reason) {}

  /** Failures of a closing channel, which wait for the reason that follows them. */
  private final List<Failure> unexplained = new ArrayList<>();

  private final Set<Pending> open = new LinkedHashSet<>();
  private boolean closing;
  private boolean ended;
  private volatile Channel.@Nullable Closed end;

  ChannelHandler(ActorSystem<?> system) {
    requests = ChannelAccess.get().newAsks(system);
    self = Bridge.spawn(system, this::onEvent, this::onTerminated);
  }

  /**
   * Runs {@code start}, which tells the channel of the transfer, unless the channel has ended: then
   * the transfer fails. If {@code start} throws, the transfer is forgotten.
   */
  boolean begin(Pending transfer, Runnable start) {
    if (!admit(transfer)) {
      Channel.Closed last = end;
      transfer.fail(
          Outcome.NOT_SENT, Reason.of(last == null ? TERMINATED : last.reason().message()));
      return false;
    }
    try {
      start.run();
      return true;
    } catch (Throwable e) {
      forget(transfer);
      throw e;
    }
  }

  private synchronized boolean admit(Pending transfer) {
    return !ended && open.add(transfer);
  }

  private synchronized void forget(Pending transfer) {
    if (open.remove(transfer)) {
      stopIfDone();
    }
  }

  // Not at Closed: a transfer that raced it is answered later.
  private synchronized void stopIfDone() {
    if (ended && open.isEmpty()) {
      self.tell(Bridge.Stop.INSTANCE);
    }
  }

  private void onEvent(Object event) {
    if (requests.consume(event)) {
      return;
    }
    if (event instanceof Channel.Received received) {
      if (received.token() instanceof Pending transfer) {
        forget(transfer);
        transfer.received.complete(received.message());
      } else {
        messages.add(received.message());
      }
    } else if (event instanceof Channel.Answer answer
        && answer.token() instanceof Pending transfer) {
      if (answer.succeeded()) {
        forget(transfer);
        transfer.sent.complete(answer.outcome());
      } else {
        onFailure(new Failure(transfer, answer.outcome(), ChannelAccess.get().reason(answer)));
      }
    } else if (event instanceof Channel.Returned returned) {
      returned.memory().close();
      if (returned.token() instanceof Pending transfer) {
        onFailure(new Failure(transfer, Outcome.NOT_SENT, ChannelAccess.get().reason(returned)));
      }
    } else if (event instanceof Channel.Offer offer) {
      offers.add(offer);
    } else if (event instanceof Channel.Established up) {
      closing = false;
      established.complete(up.info());
    } else if (event instanceof Channel.StateChanged changed) {
      closing = changed.state() == ChannelState.CLOSING;
    } else if (event instanceof Channel.Disconnected lost) {
      onDisconnected(lost.reason());
    } else if (event instanceof Channel.Closed last) {
      onClosed(last);
    }
  }

  private void onFailure(Failure failure) {
    // A close may wait for long, and does not explain what was declined or taken back meanwhile.
    boolean explained = failure.outcome == Outcome.DECLINED || failure.reason.isTakenBack();
    if (closing && end == null && !explained) {
      unexplained.add(failure);
    } else {
      failure.transfer.fail(failure.outcome, failure.reason);
    }
  }

  private void onDisconnected(CloseReason reason) {
    closing = false;
    explainFailures();
    if (REFUSALS.contains(reason.kind())) {
      established.completeExceptionally(new ChannelClosedException(reason, 0));
    }
  }

  private void explainFailures() {
    List<Failure> failures = List.copyOf(unexplained);
    unexplained.clear();
    failures.forEach(this::onFailure);
  }

  private void onClosed(Channel.Closed last) {
    synchronized (this) {
      end = last;
      ended = true;
      stopIfDone();
    }
    requests.end(last.reason().message());
    explainFailures();
    Supplier<Exception> failure =
        () -> new ChannelClosedException(last.reason(), last.undelivered());
    messages.end(last.reason().isFailure() ? failure : null);
    offers.end(last.reason().isFailure() ? failure : null);
    established.completeExceptionally(failure.get());
    closed.complete(last);
  }

  private void onTerminated() {
    List<Pending> unanswered;
    synchronized (this) {
      ended = true;
      unanswered = List.copyOf(open);
      open.clear();
    }
    requests.end(TERMINATED);
    for (Pending transfer : unanswered) {
      transfer.received.completeExceptionally(
          new TransferFailedException(Outcome.NOT_SENT, Reason.of(TERMINATED), null));
      transfer.fail(Outcome.UNKNOWN, Reason.of(TERMINATED));
    }
    Supplier<Exception> failure = () -> new IllegalStateException(TERMINATED);
    messages.end(failure);
    offers.end(failure);
    established.completeExceptionally(failure.get());
    closed.completeExceptionally(failure.get());
  }
}
