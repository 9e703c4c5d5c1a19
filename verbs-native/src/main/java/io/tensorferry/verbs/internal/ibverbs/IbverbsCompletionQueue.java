package io.tensorferry.verbs.internal.ibverbs;

import com.sun.jna.Native;
import io.tensorferry.verbs.internal.CompletionHandler;
import io.tensorferry.verbs.internal.CompletionQueue;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.util.ArrayList;
import java.util.List;

/** A native completion queue, the channel that signals it, and the pairs that complete on it. */
final class IbverbsCompletionQueue implements CompletionQueue {
  private static final int BATCH = 32;
  private static final int EVENT_OUT = BATCH * Abi.Wc.SIZE;

  final MemoryCap cap;

  private final Adapter adapter;
  private final FabricContext context;
  private final List<IbverbsQueuePair> pairs = new ArrayList<>();
  private final Memory scratch;
  private final Runnable wake = this::wakeUnlessClosed;
  private final long channel;
  private final long pointer;
  private final Poller.Watch watch;
  private int unclaimedEntries;
  private int fetched;
  private int reported;
  private boolean armed;
  private boolean broken;
  private volatile boolean unsettled;
  private volatile boolean closed;

  IbverbsCompletionQueue(Adapter adapter, FabricContext context, int depth) {
    this.adapter = adapter;
    cap = context.memory();
    scratch = cap.allocate(EVENT_OUT + 2L * Long.BYTES);
    this.context = context;
    unclaimedEntries = depth;
    channel =
        Libibverbs.created(
            "ibv_create_comp_channel", Libibverbs.ibv_create_comp_channel(adapter.context));
    long queue = 0;
    try {
      int fd = RawMemory.getInt(channel + Abi.CompChannel.FD);
      Libc.makeNonBlocking(fd);
      int vector = adapter.nextCompletionVector();
      queue =
          Libibverbs.created(
              "ibv_create_cq",
              Libibverbs.ibv_create_cq(adapter.context, depth, 0, channel, vector));
      watch = context.poller().watch(fd, this::onEvent);
    } catch (VerbsException e) {
      if (queue != 0) {
        Libibverbs.ibv_destroy_cq(queue);
      }
      Libibverbs.ibv_destroy_comp_channel(channel);
      throw e;
    }
    pointer = queue;
  }

  @Override
  public int poll(CompletionHandler handler) {
    if (closed) {
      return 0;
    }
    if (reported == fetched && !broken) {
      int count = adapter.dataPath.poll(pointer, BATCH, scratch.address());
      reported = 0;
      fetched = Math.max(count, 0);
      if (count < 0) {
        giveUp();
      }
    }
    // The cursor is a field, so that a handler that throws loses no other completion.
    int work = fetched - reported;
    while (reported < fetched) {
      report(scratch.address() + (long) reported++ * Abi.Wc.SIZE, handler);
    }
    // Only once the device's queue is empty, so that what did finish is not reported as flushed.
    return work == 0 && unsettled ? settle(handler) : work;
  }

  @Override
  public void arm() {
    if (armed || broken || closed) {
      return;
    }
    if (adapter.dataPath.requestNotification(pointer) == 0) {
      armed = true;
      watch.arm();
    } else {
      giveUp();
    }
  }

  long pointer() {
    return pointer;
  }

  IbverbsQueuePair createPair(IbverbsDevice device, QueuePairSpec spec) {
    long entries = (long) spec.sendDepth() + spec.receiveDepth();
    if (entries > unclaimedEntries) {
      throw new VerbsException(
          "a queue pair of "
              + entries
              + " work requests could overrun a completion queue with room for "
              + unclaimedEntries
              + " more: use shallower queues");
    }
    IbverbsQueuePair pair = new IbverbsQueuePair(device, this, spec, pairs.size());
    unclaimedEntries -= (int) entries;
    pairs.add(pair);
    adapter.events.add(pair);
    return pair;
  }

  /** Has a coming poll settle the pairs. For callers on the loop, who poll before they sleep. */
  void settleSoon() {
    unsettled = true;
  }

  /** Like {@link #settleSoon}, and wakes the fabric for that poll. Any thread. */
  void alert() {
    unsettled = true;
    if (!closed) {
      context.poller().execute(wake);
    }
  }

  /** Call once, off the loop. */
  void destroy() {
    closed = true;
    watch.close();
    for (IbverbsQueuePair pair : pairs) {
      adapter.events.remove(pair);
      pair.destroy();
    }
    Libibverbs.ibv_destroy_cq(pointer);
    Libibverbs.ibv_destroy_comp_channel(channel);
    scratch.release();
  }

  private void report(long completion, CompletionHandler handler) {
    int tag = (int) RawMemory.getLong(completion + Abi.Wc.WR_ID);
    boolean receive = (tag & 1) != 0;
    WorkStatus status = WorkStatuses.of(RawMemory.getInt(completion + Abi.Wc.STATUS), receive);
    boolean numbered = (RawMemory.getInt(completion + Abi.Wc.WC_FLAGS) & Abi.IBV_WC_WITH_IMM) != 0;
    if (receive && status == WorkStatus.SUCCESS && !(numbered && isSend(completion))) {
      status = WorkStatus.PEER_ERROR;
    }
    int bytes = RawMemory.getInt(completion + Abi.Wc.BYTE_LEN);
    int immediate = Integer.reverseBytes(RawMemory.getInt(completion + Abi.Wc.IMM_DATA));
    pairs.get(tag >> 1).complete(receive, status, bytes, immediate, handler);
  }

  /** An empty RDMA write needs no key, and would also use up a receive. */
  private static boolean isSend(long completion) {
    return RawMemory.getInt(completion + Abi.Wc.OPCODE) == Abi.IBV_WC_RECV;
  }

  private int settle(CompletionHandler handler) {
    unsettled = false;
    int work = 0;
    for (int i = 0; i < pairs.size(); i++) {
      work += pairs.get(i).settle(handler);
    }
    return work;
  }

  private void giveUp() {
    broken = true;
    pairs.forEach(IbverbsQueuePair::alarmFatally);
  }

  private void onEvent() {
    // Each event is acknowledged at once, because destroying the queue waits for that.
    long out = scratch.address() + EVENT_OUT;
    if (Libibverbs.ibv_get_cq_event(channel, out, out + Long.BYTES) == 0) {
      Libibverbs.ibv_ack_cq_events(pointer, 1);
    } else if (Native.getLastError() != Abi.EAGAIN) {
      broken = true; // The device is gone: arming again would spin. Its events fail the pairs.
    }
    armed = false;
    context.wake().run();
  }

  private void wakeUnlessClosed() {
    if (!closed) {
      context.wake().run();
    }
  }
}
