package io.tensorferry.verbs.internal.ibverbs;

import com.sun.jna.Native;
import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.os.Descriptors;
import java.nio.ByteBuffer;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.Predicate;

/**
 * Reads and acknowledges a device's asynchronous events, and tells the queues that they concern.
 * Every fabric on the device watches for them, and whichever loop comes first reads for all.
 */
@SuppressWarnings("ByteBufferBackingArray") // A struct is the whole of its array.
final class AsyncEvents {
  private final long context;
  private final int fd;
  private final Executor background;
  private final Set<IbverbsQueuePair> pairs = ConcurrentHashMap.newKeySet();

  AsyncEvents(long context, Executor background) {
    this.context = context;
    this.background = background;
    fd = RawMemory.getInt(context + Abi.Context.ASYNC_FD);
    Libc.makeNonBlocking(fd);
  }

  void add(IbverbsQueuePair pair) {
    pairs.add(pair);
  }

  void remove(IbverbsQueuePair pair) {
    pairs.remove(pair);
  }

  /** Reads events on {@code poller}'s loop until the result is closed. */
  Subscription subscribe(Poller poller) {
    return new Subscription(poller);
  }

  /** Returns false once the device is dead, as its descriptor then stays readable. */
  private boolean drain() {
    ByteBuffer event = Abi.struct(Abi.AsyncEvent.SIZE);
    while (Libibverbs.ibv_get_async_event(context, event.array()) == 0) {
      try {
        // Before the acknowledgement, until which no other queue can get this one's address.
        dispatch(event);
      } finally {
        Libibverbs.ibv_ack_async_event(event.array());
      }
    }
    if (Native.getLastError() == Abi.EAGAIN) {
      return true;
    }
    pairs.forEach(IbverbsQueuePair::alarmFatally);
    return false;
  }

  private void dispatch(ByteBuffer event) {
    int type = event.getInt(Abi.AsyncEvent.EVENT_TYPE);
    long element = event.getLong(Abi.AsyncEvent.ELEMENT);
    switch (type) {
      case Abi.IBV_EVENT_DEVICE_FATAL -> pairs.forEach(IbverbsQueuePair::alarmFatally);
      case Abi.IBV_EVENT_CQ_ERR ->
          pairs.stream()
              .filter(pair -> pair.completesOn(element))
              .forEach(IbverbsQueuePair::alarmFatally);
      case Abi.IBV_EVENT_QP_FATAL -> alarm(pair -> pair.isAt(element), WorkStatus.DEVICE_ERROR);
      case Abi.IBV_EVENT_QP_REQ_ERR, Abi.IBV_EVENT_QP_ACCESS_ERR ->
          alarm(pair -> pair.isAt(element), WorkStatus.PEER_ERROR);
      case Abi.IBV_EVENT_PORT_ERR -> onPortDown((int) element);
      default -> {}
    }
  }

  /** Soft-RoCE never completes what was posted to a port that is down, nor does any idle pair. */
  private void onPortDown(int port) {
    try {
      // The event may be old: nobody reads them while the device has no channel.
      background.execute(() -> alarm(pair -> pair.isOnDeadPort(port), WorkStatus.PEER_UNREACHABLE));
    } catch (RejectedExecutionException e) {
      // The system is stopping, and closes every pair anyway.
    }
  }

  private void alarm(Predicate<IbverbsQueuePair> concerned, WorkStatus cause) {
    pairs.stream().filter(concerned).forEach(pair -> pair.alarm(cause));
  }

  final class Subscription {
    // A copy, because one loop cannot watch the same descriptor twice.
    private final int copy = Libc.duplicate(fd);
    private final Poller.Watch watch;

    private Subscription(Poller poller) {
      try {
        watch = poller.watch(copy, this::onReadable);
      } catch (VerbsException e) {
        Descriptors.close(copy);
        throw e;
      }
      poller.execute(watch::arm);
    }

    private void onReadable() {
      if (drain()) {
        watch.arm();
      }
    }

    /** Call once. */
    void close() {
      watch.close();
      Descriptors.close(copy);
    }
  }
}
