package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.Loop;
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
  final Undelivered undelivered = new Undelivered();

  private final Loop loop;
  private final ChannelSettings settings;
  private final Statistics statistics;
  private final Audience audience;
  private final ActorRef<Channel.Answer> answers;
  private final Runnable onNothingToDeliver;
  private final IdentityHashMap<Outgoing, Ticket> open = new IdentityHashMap<>();
  private final Set<Ticket> waiting = new LinkedHashSet<>();

  private @Nullable ActorRef<Channel.Command> connection;
  private long waitingBytes;
  private long resumes;
  private @Nullable String refusal;
  private @Nullable String closedReason;

  /** The token under which a connection answers for a user's send. */
  private static final class Ticket {
    final Outgoing send;
    Loop.Timer timer = Loop.Timer.NONE;
    long takenNs;
    long resumesBefore;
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
      ChannelSettings settings,
      Statistics statistics,
      Audience audience,
      ActorRef<Channel.Answer> answers,
      Runnable onNothingToDeliver) {
    this.loop = loop;
    this.settings = settings;
    this.statistics = statistics;
    this.audience = audience;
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
    if (refusal == null) {
      refusal = Refusals.ifFull(settings, waiting.size(), waitingBytes, send.bytes);
    }
    if (refusal != null) {
      undelivered.addRefused();
      answerNotSent(send, refusal);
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

  void cancel(Outgoing send, String reason) {
    Ticket ticket = open.get(send);
    if (ticket == null) {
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

  void resume() {
    if (closedReason == null) {
      refusal = null;
      resumes++;
      undelivered.onResume();
      if (connection != null) {
        connection.tell(Channel.resume());
      }
    }
  }

  void onAnswer(Channel.Answer answer) {
    if (!(answer.token() instanceof Ticket ticket)) {
      return;
    }
    open.remove(ticket.send);
    ticket.send.tell(audience, answer.outcome(), answer.reason());
    if (answer.outcome() == Outcome.DECLINED) {
      undelivered.addLost();
    } else if (answer.needsResume()) {
      // The refusal must outlive its connection, unless a resume has followed this send.
      if (ticket.resumesBefore == resumes) {
        undelivered.addRefused();
        refuseUntilResume(answer.reason());
      }
    } else if (!answer.succeeded()
        && !requireNonNull(ticket.relayed).outgoing.wasTakenBack(answer.reason())) {
      undelivered.addRefused();
      refuseUntilResume(Refusals.AFTER_LOSS);
    }
  }

  void attach(ActorRef<Channel.Command> established) {
    connection = established;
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
  void close(String reason) {
    undelivered.onClose();
    closedReason = reason;
  }

  /** Answers the sends that never had a connection. */
  void finish(String reason) {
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
    return refusal != null;
  }

  private void hold(Ticket ticket) {
    Outgoing send = ticket.send;
    waiting.add(ticket);
    waitingBytes += send.bytes;
    if (send.deadline != null) {
      // Not below zero, so that taking the time in the queue off it cannot overflow.
      send.deadline = send.deadline.isNegative() ? Duration.ZERO : send.deadline;
      ticket.takenNs = loop.nowNs();
      ticket.timer =
          loop.schedule(
              TimeUnit.NANOSECONDS.convert(send.deadline),
              () -> cancel(send, Outbound.PAST_DEADLINE));
    }
  }

  private void relay(Ticket ticket, ActorRef<Channel.Command> to, @Nullable Duration deadline) {
    Send relayed =
        new Send(requireNonNull(ticket.send.payload)).answerTo(answers, ticket).confirmDelivery();
    relayed.outgoing.deadline = deadline;
    ticket.send.payload = null;
    ticket.relayed = relayed;
    ticket.resumesBefore = resumes;
    to.tell(relayed);
  }

  private void refuseUntilResume(String reason) {
    refusal = reason;
    for (Ticket ticket : List.copyOf(waiting)) {
      undelivered.addRefused();
      drop(ticket, reason);
    }
  }

  private void drop(Ticket ticket, String reason) {
    leaveQueue(ticket);
    open.remove(ticket.send);
    answerNotSent(ticket.send, reason);
  }

  private void leaveQueue(Ticket ticket) {
    waiting.remove(ticket);
    waitingBytes -= ticket.send.bytes;
    ticket.timer.cancel();
  }

  private void answerNotSent(Outgoing send, String reason) {
    statistics.onFailedSend(Outcome.NOT_SENT);
    send.releaseMemory();
    send.tell(audience, Outcome.NOT_SENT, reason);
  }
}
