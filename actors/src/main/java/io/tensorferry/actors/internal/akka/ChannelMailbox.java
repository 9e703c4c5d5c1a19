package io.tensorferry.actors.internal.akka;

import akka.actor.ActorRef;
import akka.actor.ActorSystem;
import akka.dispatch.Envelope;
import akka.dispatch.MailboxType;
import akka.dispatch.MessageQueue;
import akka.dispatch.ProducesMessageQueue;
import akka.dispatch.UnboundedMessageQueueSemantics;
import com.typesafe.config.Config;
import java.util.Queue;
import java.util.function.Consumer;
import org.jctools.queues.MpscUnboundedArrayQueue;
import org.jspecify.annotations.Nullable;
import scala.Option;

/**
 * A mailbox in which every message is either processed or, once its actor has stopped, answered by
 * the {@link LoopDispatcher}. In Akka's own, a tell that races the stop can land after the
 * clean-up, and its sender would wait for ever.
 */
public final class ChannelMailbox
    implements MailboxType, ProducesMessageQueue<ChannelMailbox.Messages> {
  /** Bounds one run of the mailbox, which Akka does by counting what it is handed. */
  private static final int MAX_TAKEN = 64;

  /** Akka calls this constructor by reflection. */
  @SuppressWarnings("unused")
  public ChannelMailbox(ActorSystem.Settings settings, Config config) {}

  @Override
  public MessageQueue create(Option<ActorRef> owner, Option<ActorSystem> system) {
    return new Messages();
  }

  /**
   * Told by an actor to itself, to be shown its later messages as they leave the queue. Sparing
   * them Akka's way to a behavior makes a stream of 64-byte messages on shm a quarter faster.
   */
  public abstract static class Shortcut {
    protected Shortcut() {}

    /** Handles a message in its turn, on the actor's thread, or leaves it to the behavior. */
    protected abstract boolean take(Object message);
  }

  /**
   * Told to an actor before anything else, to be shown its messages ahead of the queue. A class,
   * since every tell tests for it, and a test for an interface is a search.
   */
  public abstract static class Filter {
    protected Filter() {}

    /** In the thread that tells it. A message that is not admitted has been dealt with. */
    public abstract boolean admits(Object message);
  }

  /** One channel's queue. */
  public static final class Messages implements MessageQueue, UnboundedMessageQueueSemantics {
    private final Queue<Envelope> queue = new MpscUnboundedArrayQueue<>(64);
    private volatile @Nullable Consumer<Envelope> late;
    private volatile @Nullable Filter filter;
    private @Nullable Shortcut shortcut;

    @Override
    public void enqueue(ActorRef receiver, Envelope envelope) {
      if (admits(envelope.message())) {
        add(envelope);
      }
    }

    /**
     * Like {@link #enqueue}, on the actor's thread while no channel's code runs. A message with
     * none ahead of it goes to the shortcut at once. Says whether it was queued.
     */
    boolean offerFromLoop(Envelope envelope) {
      Object message = envelope.message();
      if (!admits(message)
          || (shortcut != null && late == null && queue.isEmpty() && shortcut.take(message))) {
        return false;
      }
      add(envelope);
      return true;
    }

    private boolean admits(Object message) {
      if (message instanceof Filter offered) {
        filter = offered;
        return false;
      }
      Filter current = filter;
      return current == null || current.admits(message);
    }

    private void add(Envelope envelope) {
      queue.offer(envelope);
      // Either this sees the stop, or the stop sees the message.
      Consumer<Envelope> answer = late;
      if (answer != null) {
        drain(answer);
      }
    }

    @Override
    public @Nullable Envelope dequeue() {
      for (int taken = 0; taken < MAX_TAKEN; taken++) {
        Envelope envelope = queue.poll();
        if (envelope == null) {
          return null;
        } else if (envelope.message() instanceof Shortcut offered) {
          shortcut = offered;
        } else if (shortcut == null || !shortcut.take(envelope.message())) {
          return envelope;
        }
      }
      // Akka sees that messages remain, and runs this mailbox again after the others.
      return null;
    }

    @Override
    public int numberOfMessages() {
      return queue.size();
    }

    @Override
    public boolean hasMessages() {
      return !queue.isEmpty();
    }

    /** Nothing is left after {@link #stop}. */
    @Override
    public void cleanUp(ActorRef owner, MessageQueue deadLetters) {}

    /** Hands what is left, and all that still comes, to {@code answer} in order. */
    void stop(Consumer<Envelope> answer) {
      late = answer;
      drain(answer);
    }

    private synchronized void drain(Consumer<Envelope> answer) {
      for (Envelope envelope = queue.poll(); envelope != null; envelope = queue.poll()) {
        answer.accept(envelope);
      }
    }
  }
}
