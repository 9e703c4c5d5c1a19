package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.receive.Inbound;
import io.tensorferry.actors.internal.receive.Incoming;
import io.tensorferry.actors.internal.receive.ReceiveBuffers;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.send.Outgoing;
import io.tensorferry.actors.internal.session.Session;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The commands whose types users need not name. */
final class Operations {
  /** Akka tells a watcher only that an actor has stopped, not whether it crashed. */
  static final String HANDLER_STOPPED =
      "its handler crashed, or stopped without closing the channel";

  /** Only the {@link SendFilter} acts on it. */
  static final Operation RESUME = unanswered(session -> {});

  static final Operation REFUSE_ARRIVALS =
      unanswered(session -> session.inbound.refuseAll(Inbound.HANDLER_STOPPED));

  private Operations() {}

  static Operation cancel(Outgoing send) {
    return new CancelSend(send);
  }

  static Operation cancel(ReceiveBuffers post) {
    return new CancelPost(post);
  }

  static Operation decline(Incoming offered, Reason reason) {
    return unanswered(session -> session.inbound.decline(offered, reason));
  }

  static Operation accept(Incoming offered, ReceiveBuffers buffers) {
    return new Operation() {
      @Override
      void applyTo(ChannelActor channel) {
        channel.session.inbound.accept(offered, buffers);
      }

      @Override
      void refuse(ClosedChannel closed, EventPublisher events) {
        buffers.giveBack(events, closed.reason());
      }
    };
  }

  private static Operation unanswered(Consumer<Session> action) {
    return new Operation() {
      @Override
      void applyTo(ChannelActor channel) {
        action.accept(channel.session);
      }
    };
  }

  /** Runs an action, on any thread, once all that was told before it has been handled. */
  static final class Barrier extends Operation {
    final Runnable action;

    Barrier(Runnable action) {
      this.action = action;
    }

    @Override
    void applyTo(ChannelActor channel) {
      action.run();
    }
  }

  static final class CancelSend extends Operation {
    final Outgoing send;

    CancelSend(Outgoing send) {
      this.send = send;
    }

    @Override
    void applyTo(ChannelActor channel) {
      channel.session.outbound.cancel(send, Reason.SENDER_CANCELLED);
    }
  }

  static final class CancelPost extends Operation {
    final ReceiveBuffers post;

    CancelPost(ReceiveBuffers post) {
      this.post = post;
    }

    @Override
    void applyTo(ChannelActor channel) {
      channel.session.inbound.cancel(post);
    }
  }

  /** See {@link Session#finishTransfers}. Whoever stops waiting completes {@link #done} too. */
  static final class FinishTransfers extends Operation {
    final CompletableFuture<Void> done = new CompletableFuture<>();
    final boolean last;

    FinishTransfers(boolean last) {
      this.last = last;
    }

    @Override
    void applyTo(ChannelActor channel) {
      channel.session.finishTransfers(last, done);
    }

    @Override
    void refuse(ClosedChannel closed, EventPublisher events) {
      done.complete(null);
    }
  }

  static final class Inspect extends Operation {
    private final ActorRef<ChannelInfo> replyTo;

    Inspect(ActorRef<ChannelInfo> replyTo) {
      this.replyTo = replyTo;
    }

    @Override
    void applyTo(ChannelActor channel) {
      replyTo.tell(new ChannelInfo(channel.session));
    }

    @Override
    void refuse(ClosedChannel closed, EventPublisher events) {
      replyTo.tell(closed.info());
    }
  }

  static final class Close extends Operation {
    final @Nullable Duration deadline;
    final @Nullable ActorRef<? super Channel.Closed> replyTo;

    /** Null for an orderly close. */
    final @Nullable String failure;

    Close(
        @Nullable Duration deadline,
        @Nullable ActorRef<? super Channel.Closed> replyTo,
        @Nullable String failure) {
      this.failure = failure;
      this.deadline = deadline;
      this.replyTo = replyTo;
    }

    @Override
    void applyTo(ChannelActor channel) {
      channel.close(this);
    }

    @Override
    void refuse(ClosedChannel closed, EventPublisher events) {
      closed.undelivered().onClose();
      if (replyTo != null) {
        replyTo.tell(closed.closed(events.channel()));
      }
    }
  }
}
