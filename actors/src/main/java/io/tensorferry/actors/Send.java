package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.send.Outgoing;
import io.tensorferry.tensors.internal.payload.Payload;
import java.time.Duration;

/**
 * A command from {@link Channel#send} or {@link Channel#lend}. It holds the message's memory, so
 * tell it to a channel, once. Set its options before that, on the thread that made it.
 */
public final class Send extends Operation {
  final Outgoing outgoing;

  Send(Payload payload) {
    outgoing = new Outgoing(payload);
  }

  /** Asks for an answer with {@code token}, whatever the outcome. */
  public Send answerTo(ActorRef<? super Channel.Answer> replyTo, Object token) {
    checkUnused();
    outgoing.replyTo = requireNonNull(replyTo, "replyTo");
    outgoing.token = requireNonNull(token, "token");
    return this;
  }

  /** Asks for no answer, but puts {@code token} in the one that the handler gets on a failure. */
  public Send withToken(Object token) {
    checkUnused();
    outgoing.token = requireNonNull(token, "token");
    return this;
  }

  /**
   * Holds the answer back until the peer has delivered the message, for {@link Outcome#DELIVERED}.
   */
  public Send confirmDelivery() {
    checkUnused();
    outgoing.confirm = true;
    return this;
  }

  /**
   * Cancels the send if it is not done this long after the channel takes it. If the peer has frozen
   * by then, the answer comes when that is detected, within the {@code peer-timeout} setting. That
   * ends the channel even with a Python peer, whose pauses are otherwise waited for.
   */
  public Send within(Duration deadline) {
    checkUnused();
    outgoing.deadline = requireNonNull(deadline, "deadline");
    return this;
  }

  @Override
  void applyTo(ChannelActor channel) {
    if (claimFor(channel.events)) {
      channel.session.outbound.submit(outgoing);
    }
  }

  @Override
  void refuse(ClosedChannel closed, EventPublisher events) {
    if (claimFor(events)) {
      closed.undelivered().addTooLate();
      outgoing.refuse(events, closed.undelivered(), closed.reason());
    }
  }

  /** Answers a second telling itself. */
  boolean claimFor(EventPublisher events) {
    boolean first = claim();
    if (!first) {
      events.answer(outgoing, Outcome.NOT_SENT, USED_TWICE);
    }
    return first;
  }
}
