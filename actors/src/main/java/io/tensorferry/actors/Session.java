package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.Loop;
import io.tensorferry.actors.internal.Reason;
import io.tensorferry.protocol.internal.BootstrapMessage.Abort;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Everything that one channel holds, from its first state to its last answer. It is not the actor's
 * own state because it must outlive a stopped actor until its memory is free. On the loop.
 */
final class Session {
  /** Bounds the last look at the queues, which a live peer could keep busy for ever. */
  private static final int LAST_POLLS = 256;

  static final Duration LOOK_INTERVAL = Duration.ofMillis(5);
  private static final Reason SHUTTING_DOWN = Reason.of("the receiver is shutting down");

  /** What a session reports beside its transfers. */
  interface Listener {
    void onState();

    void onStalled(boolean sending, long heldBytes);

    /** The teardown has begun, and {@link Session#result} is known. */
    void onEnding();

    /** Every operation is answered. */
    void onEnded();
  }

  /** How it ended, and in which state. */
  record Result(Ending ending, ChannelState state) {}

  final ChannelContext context;
  final PeerLink link;
  final Listener listener;
  final Negotiation negotiation;
  final Outbound outbound;
  final Inbound inbound;
  final DeviceWork deviceWork;
  final ChannelStatistics statistics;

  private final FabricServices fabrics;
  private final OwedReplies replies = new OwedReplies();
  private final List<Loop.Timer> closeDeadlines = new ArrayList<>(1);
  private ChannelState state = ChannelState.INITIALIZING;
  private @Nullable Handshake handshake;
  private @Nullable DataPath dataPath;
  private @Nullable Liveness liveness;
  private boolean closeRequested;

  /** What the peer is told instead of a goodbye, if the close is for work that has failed. */
  private @Nullable String failure;

  private @Nullable Result result;

  Session(
      String name,
      ChannelContext context,
      PeerLink link,
      Credentials credentials,
      Services services,
      Undelivered undelivered,
      Listener listener,
      SendEvents sends,
      ReceiveEvents arrivals) {
    this.context = context;
    this.link = link;
    this.listener = listener;
    fabrics = services.fabrics;
    link.limit(context.settings.limits);
    deviceWork = new DeviceWork(context, services.gpus);
    statistics = new ChannelStatistics(services.statistics, context.loop, name);
    negotiation = new Negotiation(context, link, credentials, services.systemName);
    outbound = new Outbound(context, sends, undelivered, replies, deviceWork, statistics);
    inbound = new Inbound(context, arrivals, services.receiving, replies, deviceWork, statistics);
  }

  ChannelState state() {
    return state;
  }

  PeerDetails peer() {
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

  /** Empty until the channel is established. */
  List<Pair> pairs() {
    return dataPath == null ? List.of() : handshake().matrix.pairs();
  }

  Result result() {
    return requireNonNull(result);
  }

  void enter(ChannelState next) {
    state = next;
    statistics.onState(
        next, negotiation.provider(), peer().toString(), negotiation.skippedProviders());
    listener.onState();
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
    handshake = new Handshake(context, link, negotiation.provider(), fabrics);
    handshake.open(previous);
    return true;
  }

  /** Starts the data path on the matrix that the handshake left. */
  void establish() {
    Matrix matrix = handshake().matrix;
    DataPath path = new DataPath(context, link, matrix, negotiation, statistics, outbound, inbound);
    dataPath = path;
    context.wakeWith(matrix::wake);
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
  void close(Duration deadline, @Nullable String cause) {

    outbound.undelivered.onClose();
    if (context.ending() != null) {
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
   * Completes {@code done} once the messages that are open now are through, in both directions, and
   * have had the replies that they are owed. Later ones do not count, or a busy channel would never
   * be done. It looks on a timer, so that the data path pays nothing for it.
   *
   * @param last whether the close comes next: it then waits only for replies, and takes no more
   *     requests
   */
  void finishTransfers(boolean last, CompletableFuture<Void> done) {
    long sends = outbound.takenCount();
    long arrivals = inbound.arrivedCount();
    if (last && replies.anyAmong(arrivals)) {
      inbound.refuseAll(SHUTTING_DOWN);
    }
    await(
        done,
        () ->
            !replies.anyAmong(arrivals)
                && (last || (outbound.isThrough(sends) && inbound.isThrough(arrivals))));
  }

  private void await(CompletableFuture<Void> done, BooleanSupplier isThrough) {
    if (done.isDone() || context.ending() != null || isThrough.getAsBoolean()) {
      done.complete(null);
    } else {
      context.loop.schedule(LOOK_INTERVAL.toNanos(), () -> await(done, isThrough));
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
   * Stops the queue pairs, frees them and answers every open operation, once the scope has its
   * ending.
   */
  void tearDown() {
    if (result != null) {
      return;
    }
    Ending ending = requireNonNull(context.ending());
    // With all its sends delivered, a closing end has what it asked for, however the peer then
    // leaves.
    boolean closed = closeRequested && failure == null && outbound.isDrained() && dataPath != null;
    result = new Result(closed ? new Ending(Kind.CLOSED, "this end closed it") : ending, state);
    Reason reason = Reason.of(peer().describe(result.ending.cause()));
    if (state != ChannelState.CLOSING) {
      enter(ChannelState.CLOSING);
    }
    outbound.close(reason);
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
    listener.onEnding();
    destroyMatrix(
        () -> {
          outbound.finish(reason);
          inbound.finish(reason);
          listener.onEnded();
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
}
