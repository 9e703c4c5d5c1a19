package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.Loop;
import io.tensorferry.actors.internal.Reason;
import io.tensorferry.protocol.internal.BootstrapMessage.Abort;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Everything that one channel holds, from its first state to its last answer. It is not the actor's
 * own state because it must outlive a stopped actor until its memory is free. On the loop.
 */
final class Session {
  /** Bounds the last look at the queues, which a live peer could keep busy for ever. */
  private static final int LAST_POLLS = 256;

  final ChannelContext context;
  final PeerLink link;
  final Negotiation negotiation;
  final Outbound outbound;
  final Inbound inbound;
  final OwedReplies replies = new OwedReplies();

  private final List<ActorRef<? super Channel.Closed>> closers = new ArrayList<>(1);
  private final List<Loop.Timer> closeDeadlines = new ArrayList<>(1);
  private ChannelState state = ChannelState.INITIALIZING;
  private @Nullable Handshake handshake;
  private @Nullable DataPath dataPath;
  private @Nullable Liveness liveness;
  private boolean closeRequested;

  /** What the peer is told instead of a goodbye, if the close is for work that has failed. */
  private @Nullable String failure;

  private @Nullable CloseReason closeReason;
  private @Nullable Remains remains;

  Session(ChannelContext context, PeerLink link, Undelivered undelivered) {
    this.context = context;
    this.link = link;
    link.limit(context.settings.limits);
    negotiation = new Negotiation(context, link);
    outbound = new Outbound(context, undelivered, replies);
    inbound = new Inbound(context, replies);
  }

  ChannelState state() {
    return state;
  }

  Peer peer() {
    return negotiation.peer();
  }

  Handshake handshake() {
    return requireNonNull(handshake);
  }

  DataPath dataPath() {
    return requireNonNull(dataPath);
  }

  boolean isCloseRequested() {
    return closeRequested;
  }

  ChannelInfo info() {
    List<ChannelInfo.NicPair> pairs =
        dataPath == null
            ? List.of()
            : handshake().matrix.pairs().stream().map(ChannelInfo.NicPair::new).toList();
    return new ChannelInfo(
        state,
        peer(),
        negotiation.provider(),
        negotiation.skippedProviders(),
        pairs,
        context.devicePaths.snapshot(),
        inbound.heldBytes(),
        outbound.waitingBytes(),
        context.statistics);
  }

  void enter(ChannelState next) {
    state = next;
    context.statistics.onState(info());
    Audience audience = context.audience;
    audience
        .handler()
        .tell(
            next == ChannelState.ESTABLISHED
                ? new Channel.Established(audience.channel(), info(), context.loop.props())
                : new Channel.StateChanged(audience.channel(), info()));
  }

  /** Starts on the next provider, or ends the channel and says false if none is left. */
  boolean tryNextProvider() {
    Handshake previous = handshake;
    if (previous != null) {
      negotiation.providerFailed(previous.problem());
    }
    if (!negotiation.nextProvider()) {
      return false;
    }
    handshake = new Handshake(context, link, negotiation.provider());
    handshake.open(previous);
    return true;
  }

  /** Starts the data path on the matrix that the handshake left. */
  void establish() {
    Matrix matrix = handshake().matrix;
    DataPath path = new DataPath(context, link, matrix, negotiation.peerTerms(), outbound, inbound);
    dataPath = path;
    context.established = matrix;
    matrix.drive(path);
    if (closeRequested) {
      path.close(failure);
    }
    link.next();
    liveness = new Liveness(this, path, negotiation.peerTerms().heartbeatMs());
    liveness.start();
  }

  /**
   * Asks for a close, which is orderly if there is no {@code cause} of failure. A handshake under
   * way goes on, to deliver what was sent.
   */
  void close(
      Duration deadline,
      @Nullable ActorRef<? super Channel.Closed> replyTo,
      @Nullable String cause) {
    outbound.undelivered.onClose();
    if (replyTo != null && remains != null) {
      replyTo.tell(remains.closed());
    } else if (replyTo != null) {
      closers.add(replyTo);
    }
    if (context.ending != null) {
      return;
    }
    closeRequested = true;
    outbound.close(SendGate.CLOSING);
    failure = failure == null ? cause : failure;
    if (dataPath != null) {
      dataPath.close(failure);
    }
    if (state == ChannelState.INITIALIZING && outbound.isDrained()) {
      context.end(
          failure == null ? Kind.CLOSED : Kind.LOCAL_FAILURE,
          failure == null ? "this end closed it" : failure);
    } else {
      closeDeadlines.add(
          context.after(
              deadline,
              () ->
                  context.end(
                      Kind.TIMED_OUT,
                      "the peer did not take what was sent before the close's deadline")));
    }
  }

  /**
   * The bootstrap connection has ended, but what the peer sent before may still lie in the queues.
   */
  void onLinkEnd(Kind kind, String cause) {
    if (dataPath == null) {
      context.end(kind, cause);
      return;
    }
    // As a task, since this call may come from inside a poll.
    context.loop.execute(
        context.guarded(
            () -> {
              int polls = 0;
              while (polls < LAST_POLLS && handshake().matrix.poll() > 0) {
                polls++;
              }
              context.end(kind, cause);
            }));
  }

  /**
   * Stops the queue pairs, frees them, answers every open operation, and then runs {@code onDone}.
   */
  void tearDown(ChannelContext.Ending ending, Runnable onDone) {
    if (closeReason != null) {
      return;
    }
    // With all its sends delivered, a closing end has what it asked for, however the peer then
    // leaves.
    boolean closed = closeRequested && failure == null && outbound.isDrained() && dataPath != null;
    CloseReason reason =
        closed
            ? new CloseReason(Kind.CLOSED, peer(), state, "this end closed it")
            : new CloseReason(ending.kind(), peer(), state, ending.cause());
    closeReason = reason;
    if (state != ChannelState.CLOSING) {
      enter(ChannelState.CLOSING);
    }
    outbound.close(Reason.of(reason.message()));
    inbound.stop();
    closeDeadlines.forEach(Loop.Timer::cancel);
    if (liveness != null) {
      liveness.stop();
    }
    if (ending.kind() == Kind.PEER_CLOSED) {
      link.close();
    } else {
      link.abort(
          ending.kind() == Kind.INCOMPATIBLE ? Abort.INCOMPATIBLE : Abort.FAILED, ending.cause());
    }
    // Until the teardown is over, this is all that is known for a command that comes too late.
    context.services.stopped.put(
        new Remains(context.audience, reason, outbound.undelivered, info()));
    destroyMatrix(
        () -> {
          finish(reason);
          onDone.run();
        });
  }

  private void destroyMatrix(Runnable then) {
    if (handshake == null) {
      then.run();
      return;
    }
    Matrix matrix = handshake.matrix;
    matrix.halt();
    context.jobs.whenIdle(
        () -> {
          matrix.toError();
          context.jobs.run(matrix::close, () -> context.jobs.whenIdle(then));
        });
  }

  private void finish(CloseReason reason) {
    outbound.finish(Reason.of(reason.message()), dataPath != null && dataPath.heardGoodbye());
    inbound.finish(Reason.of(reason.message()));
    Remains last = new Remains(context.audience, reason, outbound.undelivered, info());
    remains = last;
    context.statistics.onClosed(last.closed());
    context.services.stopped.put(last);
    context.services.channels.uncount(link);
    context.audience.handler().tell(last.closed());
    closers.forEach(closer -> closer.tell(last.closed()));
    context.services.channels.remove(link);
  }
}
