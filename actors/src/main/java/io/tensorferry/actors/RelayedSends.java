package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.send.Outgoing;
import io.tensorferry.actors.internal.send.SendGate;
import io.tensorferry.actors.internal.send.Undelivered;
import io.tensorferry.actors.internal.stats.Statistics;
import java.time.Duration;
import java.util.IdentityHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A reconnecting channel's sends. Each goes to one connection at most, and its answer waits for the
 * peer's verdict. After a loss all are refused until a resume, or a later message would overtake
 * one that its owner may want to send again. On the loop.
 */
final class RelayedSends {
  final Undelivered undelivered;

  /** Why the last attempt to connect failed, until one succeeds. */
  @Nullable CloseReason failedAttempt;

  private final Loop loop;
  private final SendGate gate;
  private final Statistics statistics;
  private final EventPublisher events;
  private final ActorRef<Channel.Answer> answers;
  private final Runnable onNothingToDeliver;
  private final IdentityHashMap<Outgoing, Ticket> open = new IdentityHashMap<>();
  private final Set<Ticket> waiting = new LinkedHashSet<>();

  private @Nullable ActorRef<Channel.Command> connection;
  private @Nullable Reason closedReason;

  /** The token under which a connection answers for a user's send. */
  private static final class Ticket {
    final Outgoing send;
    Loop.Timer timer = Loop.Timer.NONE;
    long takenNs;

    @Nullable Send relayed;

    Ticket(Outgoing send) {
      this.send = send;
    }
  }

  /**
   * @param answers what it gets must come back through {@link #onAnswer}
   * @param onNothingToDeliver runs when the last send that a close waits for is taken back
   */
  RelayedSends(
      Loop loop,
      SendGate gate,
      Statistics statistics,
      EventPublisher events,
      ActorRef<Channel.Answer> answers,
      Runnable onNothingToDeliver) {
    this.loop = loop;
    this.gate = gate;
    undelivered = gate.undelivered;
    this.statistics = statistics;
    this.events = events;
    this.answers = answers;
    this.onNothingToDeliver = onNothingToDeliver;
  }

  void submit(Outgoing send) {
    if (send.cancelReason != null) {
      answerNotSent(send, send.cancelReason);
      return;
    }
    if (closedReason != null) {
      undelivered.addTooLate();
      answerNotSent(send, closedReason);
      return;
    }
    if (gate.refusesAfterLoss(send)) {
      answerNotSent(send, SendGate.AFTER_LOSS);
      return;
    }
    Ticket ticket = new Ticket(send);
    open.put(send, ticket);
    if (connection == null) {
      hold(ticket);
    } else {
      relay(ticket, connection, send.deadline);
    }
  }

  void cancel(Outgoing send, Reason reason) {
    Ticket ticket = open.get(send);
    if (ticket == null && send.relayedAs != null) {
      // It is answered, but the peer may still be at work on it as a request.
      if (connection != null) {
        connection.tell(Operations.cancel(send.relayedAs));
      }
    } else if (ticket == null) {
      // It is over, or has yet to come. One that another channel has is that channel's.
      if (send.owner == null) {
        send.cancelReason = reason;
      }
    } else if (ticket.relayed == null) {
      drop(ticket, reason);
      if (closedReason != null && waiting.isEmpty()) {
        onNothingToDeliver.run();
      }
    } else if (connection != null) {
      connection.tell(Channel.cancel(ticket.relayed));
    }
  }

  void onAnswer(Channel.Answer answer) {
    if (!(answer.token() instanceof Ticket ticket)) {
      return;
    }
    open.remove(ticket.send);
    if (answer.outcome() == Outcome.DECLINED) {
      undelivered.addLost();
    } else if (!answer.succeeded() && !answer.reason.isTakenBack()) {
      gate.onLoss();
      events.answer(
          ticket.send,
          answer.outcome(),
          new Reason(Reason.Cause.LOST, answer.reason() + "; resume() the channel to go on"));
      for (Ticket later : List.copyOf(waiting)) {
        if (gate.refusesAfterLoss(later.send)) {
          drop(later, SendGate.AFTER_LOSS);
        }
      }
      return;
    }
    events.answer(ticket.send, answer.outcome(), answer.reason);
  }

  void attach(ActorRef<Channel.Command> established) {
    connection = established;
    failedAttempt = null;
    for (Ticket ticket : List.copyOf(waiting)) {
      leaveQueue(ticket);
      Duration deadline = ticket.send.deadline;
      relay(
          ticket,
          established,
          deadline == null ? null : deadline.minusNanos(loop.nowNs() - ticket.takenNs));
    }
  }

  void detach() {
    connection = null;
  }

  /** Refuses later sends. */
  void close() {
    undelivered.onClose();
    closedReason = SendGate.CLOSING;
  }

  /** Answers the sends that never had a connection. */
  void finish(Reason reason) {
    closedReason = reason;
    for (Ticket ticket : List.copyOf(waiting)) {
      undelivered.addLost();
      drop(ticket, reason);
    }
  }

  boolean hasWaiting() {
    return !waiting.isEmpty();
  }

  boolean needsResume() {
    return gate.needsResume();
  }

  private void hold(Ticket ticket) {
    Outgoing send = ticket.send;
    waiting.add(ticket);
    if (send.deadline != null) {
      // Not below zero, so that taking the time in the queue off it cannot overflow.
      send.deadline = send.deadline.isNegative() ? Duration.ZERO : send.deadline;
      ticket.takenNs = loop.nowNs();
      ticket.timer =
          loop.schedule(
              TimeUnit.NANOSECONDS.convert(send.deadline), () -> cancel(send, pastDeadline()));
    }
  }

  private Reason pastDeadline() {
    return failedAttempt == null
        ? Reason.PAST_DEADLINE
        : new Reason(
            Reason.Cause.PAST_DEADLINE,
            "it passed its deadline with no connection: " + failedAttempt.message());
  }

  private void relay(Ticket ticket, ActorRef<Channel.Command> to, @Nullable Duration deadline) {
    Send relayed =
        new Send(requireNonNull(ticket.send.payload)).answerTo(answers, ticket).confirmDelivery();
    relayed.outgoing.deadline = deadline;
    relayed.outgoing.gate = gate;
    ticket.send.payload = null;
    ticket.send.relayedAs = relayed.outgoing;
    ticket.relayed = relayed;
    to.tell(relayed);
  }

  private void drop(Ticket ticket, Reason reason) {
    leaveQueue(ticket);
    open.remove(ticket.send);
    answerNotSent(ticket.send, reason);
  }

  private void leaveQueue(Ticket ticket) {
    waiting.remove(ticket);
    ticket.timer.cancel();
  }

  private void answerNotSent(Outgoing send, Reason reason) {
    statistics.onFailedSend(Outcome.NOT_SENT);
    send.releaseMemory();
    events.answer(send, Outcome.NOT_SENT, reason);
  }
}
