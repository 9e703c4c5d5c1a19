package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import java.time.Duration;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The commands whose types users need not name. */
final class Operations {
  static final Operation RESUME = unanswered(session -> session.outbound.resume());

  private Operations() {}

  static Operation cancel(Outgoing send) {
    return unanswered(session -> session.outbound.cancel(send, "the sender cancelled it"));
  }

  static Operation cancel(Supply post) {
    return unanswered(session -> session.inbound.cancel(post));
  }

  static Operation decline(Incoming offered, String reason) {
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
    private final @Nullable Duration deadline;
    private final @Nullable ActorRef<? super Channel.Closed> replyTo;

    Close(@Nullable Duration deadline, @Nullable ActorRef<? super Channel.Closed> replyTo) {
      this.deadline = deadline;
      this.replyTo = replyTo;
    }

    @Override
    void applyTo(Session session) {
      session.close(deadline == null ? session.context.settings.closeTimeout : deadline, replyTo);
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
