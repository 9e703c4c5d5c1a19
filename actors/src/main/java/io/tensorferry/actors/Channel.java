package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Props;
import io.tensorferry.actors.internal.receive.Incoming;
import io.tensorferry.actors.internal.receive.ReceiveBuffers;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import java.time.Duration;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The commands that a channel takes and the events that its handler gets.
 *
 * <p>A channel is an actor. Make commands on any thread, and tell each one once. Bad arguments fail
 * there and then, and the caller still owns what it passed. Every command that asks for an answer
 * gets exactly one while the actor system runs, also from a channel that has stopped.
 *
 * <p>The handler sees the {@linkplain StateChanged states}, then what arrives, in order, then one
 * {@link Closed}. Only answers to commands that came too late follow that. A handler that stops
 * without closing the channel {@linkplain #abort aborts} it. Commands and events are local: they
 * cannot be serialized.
 */
public final class Channel {

  private Channel() {}

  /**
   * What a channel can be told. Only this library makes commands. Any thread may tell one. A
   * command that holds memory passes it to the channel, so it must be told, once.
   */
  public interface Command extends NoSerializationVerificationNeeded {}

  /**
   * What a channel reports. Later releases may add events, so ignore those you do not know. An
   * event is safe on any thread, and only {@link Received} and {@link Returned} hold memory.
   */
  public interface Event extends NoSerializationVerificationNeeded, DeadLetterSuppression {
    /** The channel that this is about. */
    ActorRef<Command> channel();
  }

  /**
   * Gives a message away. This call closes the caller's handles, and the channel frees the memory
   * when it is done with it, whatever happens.
   *
   * @throws IllegalStateException if the message or one of its tensors is closed
   */
  public static Send send(TensorMessage message) {
    Send send = new Send(TensorAccess.get().pin(message));
    message.close();
    return send;
  }

  /**
   * Lends a message. The caller still owns it, and may lend it to other channels or close it at any
   * time, but must not write to its memory until {@code replyTo} has the answer with {@code token}.
   *
   * @throws IllegalStateException if the message or one of its tensors is closed
   */
  public static Send lend(TensorMessage message, ActorRef<? super Answer> replyTo, Object token) {
    requireNonNull(replyTo, "replyTo");
    requireNonNull(token, "token");
    return new Send(TensorAccess.get().pin(message)).answerTo(replyTo, token);
  }

  /**
   * Stops a send if it can still be stopped. Its one answer says which happened, and that its
   * memory is free.
   */
  public static Command cancel(Send send) {
    return Operations.cancel(send.outgoing);
  }

  /**
   * Accepts sends again after one found the queue full, or was lost with a {@linkplain Disconnected
   * connection}. Until then all are refused, so no gap goes unseen.
   */
  public static Command resume() {
    return Operations.RESUME;
  }

  /**
   * Gives buffers to a channel in {@link ReceiveMode#POSTED}, for the next message that has none.
   * This call closes the caller's handles. The memory comes back to the handler exactly once:
   * filled in a {@link Received}, or else in a {@link Returned}. A message must match it in names,
   * dtypes and shapes, or it is declined and the buffers are returned.
   *
   * @throws IllegalArgumentException if a tensor is read-only, or two overlap
   * @throws IllegalStateException if the message or one of its tensors is closed
   */
  public static Post post(TensorMessage buffers) {
    return new Post(ReceiveBuffers.take(buffers, null, null));
  }

  /** Like {@link #post(TensorMessage)}, with a token that comes back with the memory. */
  public static Post post(TensorMessage buffers, Object token) {
    return new Post(ReceiveBuffers.take(buffers, null, token));
  }

  /** Asks for posted buffers back, declining any message that is arriving in them. */
  public static Command cancel(Post post) {
    return Operations.cancel(post.buffers);
  }

  /** Asks for the channel's current {@link ChannelInfo}. */
  public static Command inspect(ActorRef<ChannelInfo> replyTo) {
    return new Operations.Inspect(requireNonNull(replyTo, "replyTo"));
  }

  /**
   * Closes the channel once all earlier sends are delivered, or after the {@code close-timeout}
   * setting. The handler's {@link Closed} says which. What the peer has yet to deliver is not sent.
   */
  public static Command close() {
    return new Operations.Close(null, null, null);
  }

  /** Like {@link #close()}, with a deadline of its own. */
  public static Command close(Duration deadline) {
    return new Operations.Close(requireNonNull(deadline, "deadline"), null, null);
  }

  /** Like {@link #close(Duration)}, and {@code replyTo} gets the {@link Closed} too. */
  public static Command close(Duration deadline, ActorRef<? super Closed> replyTo) {
    return new Operations.Close(
        requireNonNull(deadline, "deadline"), requireNonNull(replyTo, "replyTo"), null);
  }

  /**
   * Like {@link #close()}, for work that has failed. Earlier sends are still delivered, and then
   * the peer's channel ends as {@link CloseReason.Kind#PEER_LOST} with this reason, so that it
   * cannot take what it got for the whole. This end's is {@link CloseReason.Kind#LOCAL_FAILURE}.
   */
  public static Command abort(String reason) {
    return new Operations.Close(null, null, Text.reason(requireNonNull(reason, "reason")));
  }

  /** A connection's event, as the reconnecting channel {@code as} reports it. */
  static Event renamed(Event event, ActorRef<Command> as) {
    if (event instanceof Received e) {
      return new Received(as, e.message, e.token);
    } else if (event instanceof Returned e) {
      return new Returned(as, e.memory, e.token, e.reason);
    } else if (event instanceof Offer e) {
      return new Offer(as, e.incoming);
    } else if (event instanceof Stalled e) {
      return new Stalled(as, e.sending, e.heldBytes);
    } else if (event instanceof Established e) {
      return new Established(as, e.info(), e.loopProps);
    } else if (event instanceof StateChanged e) {
      return new StateChanged(as, e.info);
    }
    return event;
  }

  private abstract static class ChannelEvent implements Event {
    private final ActorRef<Command> channel;

    ChannelEvent(ActorRef<Command> channel) {
      this.channel = channel;
    }

    @Override
    public ActorRef<Command> channel() {
      return channel;
    }
  }

  /** The channel has entered a state. Immutable. */
  public static class StateChanged extends ChannelEvent {
    private final ChannelInfo info;

    StateChanged(ActorRef<Command> channel, ChannelInfo info) {
      super(channel);
      this.info = info;
    }

    public ChannelState state() {
      return info.state();
    }

    public ChannelInfo info() {
      return info;
    }

    @Override
    public String toString() {
      return "StateChanged(" + info + ")";
    }
  }

  /** The change to {@link ChannelState#ESTABLISHED}. Sends need not wait for it. Immutable. */
  public static final class Established extends StateChanged {
    private final Props loopProps;

    Established(ActorRef<Command> channel, ChannelInfo info, Props loopProps) {
      super(channel, info);
      this.loopProps = loopProps;
    }

    /** Runs an actor on this channel's event loop. See {@link Tensorferry#loopProps}. */
    public Props loopProps() {
      return loopProps;
    }
  }

  /**
   * A message has arrived whole. Whoever takes this event owns the message and closes it, on any
   * thread. If the event becomes a dead letter or goes unhandled, the message is closed at once.
   */
  public static final class Received extends ChannelEvent {
    private final TensorMessage message;
    private final @Nullable Object token;

    Received(ActorRef<Command> channel, TensorMessage message, @Nullable Object token) {
      super(channel);
      this.message = message;
      this.token = token;
    }

    public TensorMessage message() {
      return message;
    }

    /** The token that came with the receiver's own memory, if any. */
    public @Nullable Object token() {
      return token;
    }

    @Override
    public String toString() {
      return "Received(" + message + ")";
    }
  }

  /**
   * A post or an accepted offer has ended without a message. Nothing can write to its memory any
   * more, and its contents are undefined. Whoever takes this event owns {@link #memory}, as with
   * {@link Received}.
   */
  public static final class Returned extends ChannelEvent {
    private final TensorMessage memory;
    private final @Nullable Object token;
    final Reason reason;

    Returned(
        ActorRef<Command> channel, TensorMessage memory, @Nullable Object token, Reason reason) {
      super(channel);
      this.memory = memory;
      this.token = token;
      this.reason = reason;
    }

    /** The tensors that were supplied: none, if the offer was accepted into the pool. */
    public TensorMessage memory() {
      return memory;
    }

    public @Nullable Object token() {
      return token;
    }

    /** One printable line for people. */
    public String reason() {
      return reason.text();
    }

    @Override
    public String toString() {
      return "Returned(" + memory + ": " + reason() + ")";
    }
  }

  /**
   * A message waits for memory, on a channel in {@link ReceiveMode#OFFERS}. Answer once, now or
   * later and from any thread, or it is declined after the {@code offer-timeout} setting. Several
   * offers may be open and answered in any order; messages are still delivered in the order in
   * which they were sent. The offer itself holds none of the caller's memory. An acceptance ends in
   * exactly one {@link Received} or {@link Returned}.
   */
  public static final class Offer extends ChannelEvent {
    private final Incoming incoming;
    private final AtomicBoolean answered = new AtomicBoolean();

    Offer(ActorRef<Command> channel, Incoming incoming) {
      super(channel);
      this.incoming = incoming;
    }

    /** A new map of the message's tensors, in order. */
    public Map<String, TensorSpec> specs() {
      Descriptor descriptor = incoming.descriptor;
      Map<String, TensorSpec> specs = new LinkedHashMap<>();
      for (int i = 0; i < descriptor.count(); i++) {
        specs.put(descriptor.name(i), descriptor.spec(i));
      }
      return Collections.unmodifiableMap(specs);
    }

    public Map<String, String> metadata() {
      return incoming.descriptor.metadata();
    }

    public long byteSize() {
      return incoming.descriptor.payloadBytes();
    }

    /**
     * Gives the channel memory with the message's names, dtypes and shapes. This call closes the
     * caller's handles. If it throws, the caller keeps them and the offer stays open.
     *
     * @throws IllegalArgumentException if a tensor does not match, is read-only or overlaps another
     * @throws IllegalStateException if a tensor is closed, or the offer is answered already
     */
    public void accept(TensorMessage memory) {
      answer(
          () ->
              Operations.accept(incoming, ReceiveBuffers.take(memory, incoming.descriptor, null)));
    }

    /** Like {@link #accept(TensorMessage)}, with a token that comes back with the memory. */
    public void accept(TensorMessage memory, Object token) {
      answer(
          () ->
              Operations.accept(incoming, ReceiveBuffers.take(memory, incoming.descriptor, token)));
    }

    /** Receives the message into the pool, under the channel's budget. */
    public void acceptIntoPool() {
      answer(() -> Operations.accept(incoming, ReceiveBuffers.pool()));
    }

    /** Refuses the message. The sender's answer has the reason. */
    public void decline(String reason) {
      answer(() -> Operations.decline(incoming, Reason.of(requireNonNull(reason, "reason"))));
    }

    /** Declines the message, before or after accepting it, unless it is delivered already. */
    public void cancel() {
      channel().tell(Operations.decline(incoming, Reason.RECEIVER_CANCELLED));
    }

    @Override
    public String toString() {
      return "Offer(" + incoming.descriptor.count() + " tensors, " + byteSize() + " bytes)";
    }

    private void answer(Supplier<Command> answer) {
      if (!answered.compareAndSet(false, true)) {
        throw new IllegalStateException(this + " is answered already");
      }
      Command command;
      try {
        command = answer.get();
      } catch (RuntimeException e) {
        answered.set(false);
        throw e;
      }
      channel().tell(command);
    }
  }

  /**
   * The one answer to a send, whose memory the channel no longer uses. The handler gets it for a
   * send that named nobody to answer to, but only if that send did not succeed, and for at most
   * 65,536 such refusals in a row. Immutable.
   */
  public static final class Answer extends ChannelEvent {
    private final @Nullable Object token;
    private final Outcome outcome;
    final Reason reason;

    Answer(ActorRef<Command> channel, @Nullable Object token, Outcome outcome, Reason reason) {
      super(channel);
      this.token = token;
      this.outcome = outcome;
      this.reason = reason;
    }

    /** The caller's token, if it gave one. */
    public @Nullable Object token() {
      return token;
    }

    public Outcome outcome() {
      return outcome;
    }

    /** Whether the outcome is {@link Outcome#SENT} or {@link Outcome#DELIVERED}. */
    public boolean succeeded() {
      return outcome == Outcome.SENT || outcome == Outcome.DELIVERED;
    }

    /** Whether this send was refused, as every later one is until {@link Channel#resume}. */
    public boolean needsResume() {
      return reason.cause() == Reason.Cause.REFUSED;
    }

    /** One printable line for people, or empty on success. */
    public String reason() {
      return reason.text();
    }

    @Override
    public String toString() {
      return "Answer(" + outcome + (reason().isEmpty() ? "" : ": " + reason()) + ")";
    }
  }

  /**
   * A live receiver has held up the sender for the {@code stall-warning} setting. Both ends report
   * it, once per stall, and the channel goes on. Immutable.
   */
  public static final class Stalled extends ChannelEvent {
    private final boolean sending;
    private final long heldBytes;

    Stalled(ActorRef<Command> channel, boolean sending, long heldBytes) {
      super(channel);
      this.sending = sending;
      this.heldBytes = heldBytes;
    }

    /** Whether this end is the one that cannot send. */
    public boolean isSending() {
      return sending;
    }

    /** The bytes of the sends that wait, or else what received messages hold of the budget. */
    public long heldBytes() {
      return heldBytes;
    }

    @Override
    public String toString() {
      return "Stalled(" + (sending ? "sending, " : "receiving, ") + heldBytes + " bytes held)";
    }
  }

  /**
   * A channel from {@link Tensorferry#keepConnected} has lost its connection or failed to make one,
   * and will dial again. Every send, post and accepted offer that the connection had is answered by
   * now. Close the channel to give up. Immutable.
   */
  public static final class Disconnected extends ChannelEvent {
    private final CloseReason reason;
    private final int failures;
    private final Duration retryDelay;
    private final boolean needsResume;

    Disconnected(
        ActorRef<Command> channel,
        CloseReason reason,
        int failures,
        Duration retryDelay,
        boolean needsResume) {
      super(channel);
      this.reason = reason;
      this.failures = failures;
      this.retryDelay = retryDelay;
      this.needsResume = needsResume;
    }

    public CloseReason reason() {
      return reason;
    }

    /** How often this has happened, this time included, since a connection that lasted. */
    public int failures() {
      return failures;
    }

    /** The wait before the next attempt. */
    public Duration retryDelay() {
      return retryDelay;
    }

    /** Whether a send was lost or refused, so that all are refused until {@link Channel#resume}. */
    public boolean needsResume() {
      return needsResume;
    }

    @Override
    public String toString() {
      return "Disconnected(" + reason + "; next attempt in " + retryDelay.toMillis() + " ms)";
    }
  }

  /**
   * The channel has ended, and has answered every operation. Received messages stay valid.
   * Immutable.
   */
  public static final class Closed extends ChannelEvent {
    private final CloseReason reason;
    private final long undelivered;

    Closed(ActorRef<Command> channel, CloseReason reason, long undelivered) {
      super(channel);
      this.reason = reason;
      this.undelivered = undelivered;
    }

    public CloseReason reason() {
      return reason;
    }

    /**
     * The sends that were not delivered, or may not have been, even if answered {@link
     * Outcome#SENT}. It leaves out those that the sender took back by a cancel or deadline, and
     * those refused, or lost with an earlier connection, before a {@link Channel#resume}.
     */
    public long undelivered() {
      return undelivered;
    }

    /**
     * Whether the channel ended in good order, and the peer received everything sent before that.
     */
    public boolean succeeded() {
      return !reason.isFailure() && undelivered == 0;
    }

    @Override
    public String toString() {
      return "Closed("
          + reason
          + (undelivered == 0 ? "" : "; " + undelivered + " undelivered")
          + ")";
    }
  }
}
