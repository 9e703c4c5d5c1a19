package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.internal.Reason;
import java.time.Duration;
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

  static Operation cancel(Supply post) {
    return new CancelPost(post);
  }

  static Operation decline(Incoming offered, Reason reason) {
    return unanswered(session -> session.inbound.decline(offered, reason));
  }

  static Operation accept(Incoming offered, Supply supply) {
    return new Operation() {
      @Override
      void applyTo(Session session) {
        session.inbound.accept(offered, supply);
      }

      @Override
      void refuse(Remains channel) {
        supply.giveBack(channel.audience(), channel.reason());
      }
    };
  }

  private static Operation unanswered(Consumer<Session> action) {
    return new Operation() {
      @Override
      void applyTo(Session session) {
        action.accept(session);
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
    void applyTo(Session session) {
      action.run();
    }
  }

  static final class CancelSend extends Operation {
    final Outgoing send;

    CancelSend(Outgoing send) {
      this.send = send;
    }

    @Override
    void applyTo(Session session) {
      session.outbound.cancel(send, Reason.SENDER_CANCELLED);
    }
  }

  static final class CancelPost extends Operation {
    final Supply post;

    CancelPost(Supply post) {
      this.post = post;
    }

    @Override
    void applyTo(Session session) {
      session.inbound.cancel(post);
    }
  }

  static final class Inspect extends Operation {
    private final ActorRef<ChannelInfo> replyTo;

    Inspect(ActorRef<ChannelInfo> replyTo) {
      this.replyTo = replyTo;
    }

    @Override
    void applyTo(Session session) {
      replyTo.tell(session.info());
    }

    @Override
    void refuse(Remains channel) {
      replyTo.tell(channel.info());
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
    void applyTo(Session session) {
      session.close(
          deadline == null ? session.context.settings.closeTimeout : deadline, replyTo, failure);
    }

    @Override
    void refuse(Remains channel) {
      channel.undelivered().onClose();
      if (replyTo != null) {
        replyTo.tell(channel.closed());
      }
    }
  }
}
