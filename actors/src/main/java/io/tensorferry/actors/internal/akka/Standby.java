package io.tensorferry.actors.internal.akka;

import akka.actor.ActorCell;
import akka.actor.ActorRefWithCell;
import akka.actor.typed.ActorRef;
import akka.actor.typed.internal.adapter.ActorRefAdapter;
import akka.dispatch.Dispatcher;
import akka.dispatch.Mailbox;
import akka.dispatch.MessageDispatcher;
import akka.dispatch.UnboundedMessageQueueSemantics;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.loop.Yields;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * Tells events to actors on a fork-join dispatcher, and keeps that dispatcher's thread awake from
 * one event to the next. It would otherwise park after each, and to wake it takes several times as
 * long as a small round trip. Thread-safe.
 *
 * <p>A loop has one, so at most one thread stands by for it. It does so only while events follow
 * each other closely, and only while its pool has nothing else to run. If the actors are also
 * quick, it takes the loop's turns between their runs: a message then changes threads nowhere, and
 * only one thread spins.
 */
public final class Standby {
  /** A longer run of a mailbox is worth having the loop go on beside it. */
  private static final long QUICK_RUN_NS = 5_000;

  /** Enough quick runs to pay for waking the loop's thread after them. */
  private static final int QUICK_RUNS = 64;

  /** A slow run counts against so many. One alone may only have been interrupted. */
  private static final int QUICK_RUNS_PER_SLOW = 16;

  private static final Object BUSY = new Object();

  private final Loop loop;
  private final long patienceNs;

  /**
   * Null with no thread. Else {@link #BUSY}, its dispatcher while it waits, or its next mailbox.
   */
  private final AtomicReference<@Nullable Object> state = new AtomicReference<>();

  // Only the thread that stands by touches these.
  private final Yields yields = new Yields();
  private long idleSinceNs;
  private int quickRuns;
  private boolean standsIn;

  /** A thread waits this long for the next event. */
  public Standby(Loop loop, long patienceNs) {
    this.loop = loop;
    this.patienceNs = patienceNs;
    idleSinceNs = System.nanoTime() - patienceNs;
  }

  public <T> void tell(ActorRef<T> actor, T event) {
    Mailbox mailbox = claimMailbox(actor);
    try {
      actor.tell(event);
    } finally {
      if (mailbox != null) {
        schedule(mailbox);
      }
    }
  }

  /** Marks an idle mailbox as scheduled, so that a tell leaves its run to us. */
  private @Nullable Mailbox claimMailbox(ActorRef<?> actor) {
    if (patienceNs > 0
        && actor instanceof ActorRefAdapter<?> adapter
        && adapter.classicRef() instanceof ActorRefWithCell local
        && local.underlying() instanceof ActorCell cell
        && isFreeFor(cell.dispatcher())) {
      Mailbox mailbox = cell.mailbox();
      // A tell to a bounded one may wait for room, which nobody would make.
      if (mailbox.messageQueue() instanceof UnboundedMessageQueueSemantics
          && mailbox.setAsScheduled()) {
        return mailbox;
      }
    }
    return null;
  }

  // A subclass has rules of its own for running mailboxes.
  private boolean isFreeFor(MessageDispatcher dispatcher) {
    if (dispatcher.getClass() != Dispatcher.class) {
      return false;
    }
    Object now = state.get();
    return now == dispatcher
        || (now == null
            && ((Dispatcher) dispatcher).executorService().executor() instanceof ForkJoinPool);
  }

  private void schedule(Mailbox mailbox) {
    MessageDispatcher dispatcher = mailbox.dispatcher();
    if (!state.compareAndSet(dispatcher, mailbox) && !start(mailbox, dispatcher)) {
      leaveToDispatcher(mailbox);
    }
  }

  private boolean start(Mailbox mailbox, MessageDispatcher dispatcher) {
    if (!state.compareAndSet(null, BUSY)) {
      return false;
    }
    try {
      dispatcher.execute(() -> serve(mailbox, dispatcher));
      return true;
    } catch (RejectedExecutionException stopped) {
      state.set(null);
      return false;
    }
  }

  private void serve(Mailbox first, MessageDispatcher dispatcher) {
    try {
      Mailbox next = first;
      while (next != null && run(next)) {
        next = await(dispatcher);
      }
    } finally {
      standDown();
      // An event may have come as this thread gave up.
      if (state.getAndSet(null) instanceof Mailbox late) {
        leaveToDispatcher(late);
      }
    }
  }

  /** Says whether to wait. The next event is expected as soon as this one came. */
  private boolean run(Mailbox mailbox) {
    long startNs = System.nanoTime();
    mailbox.run();
    long endNs = System.nanoTime();
    quickRuns += endNs - startNs < QUICK_RUN_NS ? 1 : -QUICK_RUNS_PER_SLOW;
    quickRuns = Math.max(0, Math.min(quickRuns, 2 * QUICK_RUNS));
    if (quickRuns < QUICK_RUNS) {
      standDown();
    }
    boolean expectsMore = endNs - idleSinceNs < patienceNs;
    idleSinceNs = endNs;
    return expectsMore;
  }

  /** The next mailbox to run, or null to give up. */
  private @Nullable Mailbox await(MessageDispatcher dispatcher) {
    ForkJoinPool pool = ForkJoinTask.getPool();
    if (pool == null) {
      // A thread that only helps the pool out, as one that waits for it to be quiet does.
      return null;
    }
    state.set(dispatcher);
    long nowNs = idleSinceNs;
    while (nowNs - idleSinceNs < patienceNs && (standsIn || yields.areCheap(nowNs))) {
      boolean tookTurn = quickRuns >= QUICK_RUNS && standIn();
      if (pool.hasQueuedSubmissions() || pool.getQueuedTaskCount() > 0 || loop.isStopped()) {
        quickRuns = 0;
        break;
      }
      if (state.get() instanceof Mailbox next) {
        state.setRelease(BUSY);
        return next;
      }
      nowNs = tookTurn ? System.nanoTime() : yields.yieldAt(nowNs);
    }
    return null;
  }

  private boolean standIn() {
    standsIn = true;
    // Users' actors on the loop may count on its thread.
    Loop.Turn turn = loop.standIn(task -> !LoopDispatcher.isUsers(task));
    if (turn == Loop.Turn.NEEDS_OWN_THREAD) {
      quickRuns = 0;
      standDown();
    }
    return turn == Loop.Turn.TAKEN;
  }

  private void standDown() {
    if (standsIn) {
      standsIn = false;
      loop.standDown();
    }
  }

  private static void leaveToDispatcher(Mailbox mailbox) {
    mailbox.setAsIdle();
    mailbox.dispatcher().registerForExecution(mailbox, false, false);
  }
}
