package io.tensorferry.actors.internal.akka;

import akka.actor.ActorCell;
import akka.actor.ActorRef;
import akka.actor.typed.DispatcherSelector;
import akka.actor.typed.Props;
import akka.dispatch.Dispatcher;
import akka.dispatch.Dispatchers;
import akka.dispatch.Envelope;
import akka.dispatch.Mailbox;
import akka.dispatch.MessageDispatcher;
import akka.dispatch.MessageDispatcherConfigurator;
import akka.dispatch.TaskInvocation;
import com.typesafe.config.ConfigValueFactory;
import io.tensorferry.actors.internal.loop.Loop;
import java.util.List;
import java.util.concurrent.AbstractExecutorService;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.BiPredicate;
import org.jspecify.annotations.Nullable;
import scala.concurrent.duration.FiniteDuration;

/** An Akka dispatcher whose one thread is an event loop. */
public final class LoopDispatcher extends MessageDispatcherConfigurator {
  /** Messages of one mailbox before the next gets its turn: about a channel's batch of sends. */
  private static final int THROUGHPUT = 16;

  private final MessageDispatcher dispatcher;

  /** Whether a channel's code is running inside a user's tell. On the loop. */
  private boolean inShortcut;

  private LoopDispatcher(
      Dispatchers dispatchers, String id, Loop loop, BiPredicate<ActorRef, Object> answerLate) {
    super(
        dispatchers.defaultDispatcherConfig().withValue("id", ConfigValueFactory.fromAnyRef(id)),
        dispatchers.prerequisites());
    dispatcher =
        new Dispatcher(
            this,
            id,
            THROUGHPUT,
            scala.concurrent.duration.Duration.Zero(),
            (name, threads) -> () -> new Borrowed(loop),
            FiniteDuration.apply(1, TimeUnit.SECONDS)) {
          @Override
          public void dispatch(ActorCell receiver, Envelope envelope) {
            Mailbox mailbox = receiver.mailbox();
            if (mailbox.isClosed()) {
              onLate(receiver.self(), envelope);
            } else if (mailbox.messageQueue() instanceof ChannelMailbox.Messages messages
                && isUsers(loop.callersTask())
                && !inShortcut) {
              if (offerFromLoop(messages, envelope)) {
                registerForExecution(mailbox, true, false);
              }
            } else {
              mailbox.enqueue(receiver.self(), envelope);
              registerForExecution(mailbox, true, false);
            }
          }

          @Override
          public int throughput() {
            return loop.wantsShortTasks() ? 1 : THROUGHPUT;
          }

          // Before Akka closes the mailbox, or a later message could overtake those still in it.
          @Override
          public void unregister(ActorCell stopped) {
            if (stopped.mailbox().messageQueue() instanceof ChannelMailbox.Messages messages) {
              messages.stop(envelope -> onLate(stopped.self(), envelope));
            }
            super.unregister(stopped);
          }

          private void onLate(ActorRef receiver, Envelope envelope) {
            if (!answerLate.test(receiver, envelope.message())) {
              mailboxes().deadLetterMailbox().enqueue(receiver, envelope);
            }
          }
        };
  }

  /**
   * Makes the loop a dispatcher under its own id.
   *
   * @param answerLate gets each message to a stopped actor, in the thread that tells it, and says
   *     whether it has dealt with it. As a dead letter it would be logged, or lose its recipient.
   */
  public static void register(
      Dispatchers dispatchers, Loop loop, BiPredicate<ActorRef, Object> answerLate) {
    String id = loop.dispatcherId();
    dispatchers.registerConfigurator(id, new LoopDispatcher(dispatchers, id, loop, answerLate));
  }

  /** Whether a loop's task may run a user's code, and so none of a channel's. */
  static boolean isUsers(@Nullable Runnable task) {
    return task instanceof Mailbox mailbox
        ? !(mailbox.messageQueue() instanceof ChannelMailbox.Messages)
        : task instanceof TaskInvocation;
  }

  private boolean offerFromLoop(ChannelMailbox.Messages messages, Envelope envelope) {
    inShortcut = true;
    try {
      return messages.offerFromLoop(envelope);
    } finally {
      inShortcut = false;
    }
  }

  /** What an actor is spawned with to run on that loop. */
  public static Props props(Loop loop) {
    return DispatcherSelector.fromConfig(loop.dispatcherId());
  }

  @Override
  public MessageDispatcher dispatcher() {
    return dispatcher;
  }

  /** Akka shuts an executor down once its last actor leaves, but the extension owns the thread. */
  private static final class Borrowed extends AbstractExecutorService {
    private final Executor loop;

    Borrowed(Executor loop) {
      this.loop = loop;
    }

    @Override
    public void execute(Runnable task) {
      loop.execute(task);
    }

    @Override
    public void shutdown() {}

    @Override
    public List<Runnable> shutdownNow() {
      return List.of();
    }

    @Override
    public boolean isShutdown() {
      return false;
    }

    @Override
    public boolean isTerminated() {
      return false;
    }

    @Override
    public boolean awaitTermination(long timeout, TimeUnit unit) {
      return false;
    }
  }
}
