package io.tensorferry.streams;

import static java.util.Objects.requireNonNull;

import akka.Done;
import akka.actor.typed.ActorSystem;
import akka.stream.AbruptStageTerminationException;
import akka.stream.FlowShape;
import akka.stream.Inlet;
import akka.stream.Outlet;
import akka.stream.SubscriptionWithCancelException.NonFailureCancellation;
import akka.stream.stage.AbstractInHandler;
import akka.stream.stage.AbstractOutHandler;
import akka.stream.stage.AsyncCallback;
import akka.stream.stage.GraphStageLogic;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Outcome;
import io.tensorferry.tensors.TensorMessage;
import java.util.ArrayDeque;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * One run of a {@link ChannelStage}. Handlers note what happened, and {@link #advance} does what
 * has become possible. Every way out passes through {@link #postStop}, which releases everything.
 */
final class ChannelLogic extends GraphStageLogic {
  final CompletableFuture<Done> result = new CompletableFuture<>();

  private final Inlet<TensorMessage> in;
  private final Outlet<TensorMessage> out;
  private final ActorSystem<?> system;
  private final ChannelStage.Opener opener;
  private final AsyncCallback<Runnable> later = createAsyncCallback(task -> task.run());

  /** What waits for demand. The channel's budget bounds it. */
  private final ArrayDeque<TensorMessage> arrived = new ArrayDeque<>();

  private @Nullable Relay relay;
  private @Nullable SendWindow window;
  private @Nullable Throwable failure;

  private long elementsReceived;
  private boolean receives;
  private boolean established;
  private boolean peerKnowsMarks;
  private boolean inputCompleted;
  private boolean endSent;
  private boolean peerCompleted;
  private boolean cancelled;
  private boolean channelClosing;
  private boolean channelClosed;
  private boolean closeTold;
  private boolean completed;

  ChannelLogic(
      FlowShape<TensorMessage, TensorMessage> shape,
      ActorSystem<?> system,
      ChannelStage.Opener opener,
      boolean receives) {
    super(shape);
    in = shape.in();
    out = shape.out();
    this.system = system;
    this.opener = opener;
    this.receives = receives;
    setHandler(in, new Input());
    setHandler(out, new Output());
  }

  @Override
  public void preStart() {
    setKeepGoing(true);
    try {
      Runnable onEvents = this::onEvents;
      relay = new Relay(system, () -> later.invoke(onEvents));
      window = new SendWindow(opener.apply(relay.handler), relay.handler);
    } catch (RuntimeException e) {
      abort(e);
    }
  }

  @Override
  public void postStop() {
    dropArrived();
    if (!completed && failure == null) {
      failure = new AbruptStageTerminationException(this);
    }
    if (relay == null || window == null) {
      if (relay != null) {
        relay.stopUnused();
      }
      result.completeExceptionally(requireNonNull(failure));
      return;
    }
    relay.detach();
    if (failure != null) {
      window.cancelAll();
      if (peerKnowsMarks && !closeTold && !channelClosing) {
        window.sendMark(EndMark.failed(failure));
      }
    }
    closeChannel();
    var unused = relay.report.thenAcceptAsync(this::conclude, system.executionContext());
  }

  private void onEvents() {
    for (Channel.Event event : requireNonNull(relay).take()) {
      if (failure != null) {
        Relay.release(event);
      } else if (event instanceof Channel.Received received) {
        onReceived(received.message());
      } else if (event instanceof Channel.Answer answer) {
        onAnswer(answer);
      } else if (event instanceof Channel.Established up) {
        established = true;
        peerKnowsMarks = EndMark.isKnownTo(up.info().peer());
      } else if (event instanceof Channel.StateChanged changed) {
        channelClosing = changed.state() == ChannelState.CLOSING;
      } else if (event instanceof Channel.Closed closed) {
        onClosed(closed.reason());
      }
    }
    advance();
  }

  private void onReceived(TensorMessage message) {
    if (peerKnowsMarks && EndMark.isOne(message)) {
      message.close();
      peerCompleted = true;
      StreamFailedException peerFailure = EndMark.failureIn(message, elementsReceived);
      if (peerFailure != null) {
        abort(peerFailure);
      }
      return;
    }
    elementsReceived++;
    if (receives && !peerCompleted) {
      arrived.addLast(message);
    } else {
      message.close();
    }
  }

  private void onAnswer(Channel.Answer answer) {
    window().onAnswer(answer);
    // What a closing channel could not send is explained by the Closed that follows.
    if (!answer.succeeded() && (!channelClosing || answer.outcome() == Outcome.DECLINED)) {
      abort(new StreamFailedException("a message did not reach the peer: " + answer.reason()));
    }
  }

  private void onClosed(CloseReason reason) {
    channelClosed = true;
    boolean peerLeft = reason.kind() == CloseReason.Kind.PEER_CLOSED;
    peerCompleted |= peerLeft && !peerKnowsMarks;
    boolean lacksOutput = receives && !peerCompleted;
    boolean inOrder = peerLeft || closeTold || (peerCompleted && inputCompleted);
    if (lacksOutput || !inOrder) {
      abort(new StreamFailedException(reason));
    }
  }

  private void advance() {
    if (failure != null) {
      return;
    }
    if (isAvailable(out) && !arrived.isEmpty()) {
      push(out, arrived.removeFirst());
    }
    boolean outputDone = !receives || (peerCompleted && arrived.isEmpty());
    if (outputDone && !isClosed(out)) {
      complete(out);
    }
    if (channelClosed) {
      if (!isClosed(in)) {
        cancel(in);
      }
    } else if (established) {
      advanceInput();
    }
    if (outputDone && (closeTold || channelClosed)) {
      completed = true;
      completeStage();
    }
  }

  private void advanceInput() {
    if (!inputCompleted) {
      if (window().hasRoom() && !hasBeenPulled(in) && !isClosed(in) && !channelClosing) {
        pull(in);
      }
      return;
    }
    if (!endSent && peerKnowsMarks) {
      window().sendMark(EndMark.completed(window().sent()));
    }
    endSent = true;
    // A close has a deadline and a slow receiver has none, so only a cancel closes any earlier.
    if (cancelled || (window().isEmpty() && (peerCompleted || !receives))) {
      closeChannel();
    }
  }

  private void onElement(TensorMessage message) {
    try (message) {
      if (EndMark.isOne(message)) {
        throw new IllegalArgumentException(
            message + " has the reserved metadata key " + EndMark.END + ": rename it");
      }
      window().send(message);
    } catch (RuntimeException e) {
      abort(e);
    }
    advance();
  }

  private void onCancelled() {
    if (inputCompleted || channelClosed) {
      cancelled = true;
      advance();
    } else if (failure == null) {
      failure = new StreamFailedException("it was cancelled before the end of its input");
      completeStage();
    }
  }

  private void abort(Throwable cause) {
    if (failure == null) {
      failure = cause;
      failStage(cause);
    }
  }

  private void closeChannel() {
    if (!closeTold) {
      closeTold = true;
      // A peer that is no stream has only the kind of close to tell a failure by.
      window().closeChannel(peerKnowsMarks ? null : failure);
    }
  }

  private void dropArrived() {
    arrived.forEach(TensorMessage::close);
    arrived.clear();
  }

  private void conclude(Relay.Report report) {
    if (failure != null) {
      result.completeExceptionally(failure);
    } else if (inputCompleted && report.delivered() == window().sent()) {
      result.complete(Done.getInstance());
    } else {
      Channel.Closed closed = report.closed();
      result.completeExceptionally(
          closed == null
              ? new StreamFailedException("the actor system terminated before the stream's end")
              : new StreamFailedException(closed.reason()));
    }
  }

  private SendWindow window() {
    return requireNonNull(window);
  }

  private final class Input extends AbstractInHandler {
    @Override
    public void onPush() {
      onElement(grab(in));
    }

    @Override
    public void onUpstreamFinish() {
      inputCompleted = true;
      advance();
    }

    @Override
    public void onUpstreamFailure(Throwable cause) {
      abort(cause);
    }
  }

  private final class Output extends AbstractOutHandler {
    @Override
    public void onPull() {
      advance();
    }

    @Override
    public void onDownstreamFinish(Throwable cause) {
      if (cause instanceof NonFailureCancellation) {
        receives = false;
        dropArrived();
        // In a loop such as join(take(3)), the input's completion is right behind this cancel.
        later.invoke(ChannelLogic.this::onCancelled);
      } else {
        abort(cause);
      }
    }
  }
}
