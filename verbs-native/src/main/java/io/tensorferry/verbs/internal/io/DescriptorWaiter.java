package io.tensorferry.verbs.internal.io;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Platform;
import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.os.Descriptors;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicLong;

/** One thread that waits in epoll for descriptors that a {@code Selector} cannot hold. */
final class DescriptorWaiter {
  private static final int CLOEXEC = 0x80000;
  private static final int CTL_ADD = 1;
  private static final int CTL_DEL = 2;
  private static final int CTL_MOD = 3;
  private static final int EPOLLIN = 1;
  private static final int EPOLLONESHOT = 1 << 30;
  private static final int EINTR = 4;
  private static final int BATCH = 64;
  private static final long STOP_ID = 0;

  // struct epoll_event is packed on x86 alone.
  private static final int DATA_OFFSET = Platform.isIntel() ? 4 : 8;
  private static final int EVENT_BYTES = DATA_OFFSET + Long.BYTES;

  static {
    Native.register(DescriptorWaiter.class, NativeLibrary.getProcess());
  }

  private final Map<Long, Entry> entries = new ConcurrentHashMap<>();
  private final AtomicLong ids = new AtomicLong(STOP_ID);
  private final Executor loop;
  private final int epoll;
  private final int stop;
  private final Thread thread;
  private boolean closed;

  DescriptorWaiter(String name, Executor loop) {
    this.loop = loop;
    epoll = checked("epoll_create1", epoll_create1(CLOEXEC));
    try {
      stop = checked("eventfd", eventfd(0, CLOEXEC));
    } catch (VerbsException e) {
      Descriptors.close(epoll);
      throw e;
    }
    control(CTL_ADD, stop, EPOLLIN, STOP_ID);
    thread = new Thread(this::run, name);
    thread.setDaemon(true);
    thread.start();
  }

  Poller.Watch watch(int fd, Runnable onReadable) {
    Entry entry = new Entry(ids.incrementAndGet(), fd, onReadable);
    entries.put(entry.id, entry);
    return entry;
  }

  synchronized void close() {
    if (closed) {
      return;
    }
    closed = true;
    eventfd_write(stop, 1);
    try {
      thread.join();
      Descriptors.close(stop);
      Descriptors.close(epoll);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private void run() {
    ByteBuffer events = ByteBuffer.allocate(BATCH * EVENT_BYTES).order(ByteOrder.nativeOrder());
    while (true) {
      int count = epoll_wait(epoll, events.array(), BATCH, -1);
      if (count < 0 && Native.getLastError() != EINTR) {
        checked("epoll_wait", count);
      }
      for (int i = 0; i < count; i++) {
        long id = events.getLong(i * EVENT_BYTES + DATA_OFFSET);
        if (id == STOP_ID) {
          return;
        }
        Entry entry = entries.get(id);
        if (entry != null) {
          loop.execute(entry);
        }
      }
    }
  }

  // Synchronized with close(), after which the number of `epoll` may be another file's.
  private synchronized void control(int operation, int fd, int events, long id) {
    if (!closed) {
      ByteBuffer event = ByteBuffer.allocate(EVENT_BYTES).order(ByteOrder.nativeOrder());
      event.putInt(0, events).putLong(DATA_OFFSET, id);
      checked("epoll_ctl", epoll_ctl(epoll, operation, fd, event.array()));
    }
  }

  private static int checked(String call, int result) {
    if (result < 0) {
      throw new VerbsException(call, Native.getLastError(), "check `ulimit -n`");
    }
    return result;
  }

  private static native int epoll_create1(int flags);

  private static native int epoll_ctl(int epoll, int operation, int fd, byte[] event);

  private static native int epoll_wait(int epoll, byte[] events, int capacity, int timeoutMs);

  private static native int eventfd(int initial, int flags);

  private static native int eventfd_write(int fd, long value);

  private final class Entry implements Poller.Watch, Runnable {
    final long id;
    private final int fd;
    private final Runnable onReadable;
    private boolean added;
    private boolean armed;
    private boolean ended;

    Entry(long id, int fd, Runnable onReadable) {
      this.id = id;
      this.fd = fd;
      this.onReadable = onReadable;
    }

    @Override
    public synchronized void arm() {
      if (!ended && !armed) {
        control(added ? CTL_MOD : CTL_ADD, fd, EPOLLIN | EPOLLONESHOT, id);
        added = true;
        armed = true;
      }
    }

    @Override
    public synchronized void run() {
      armed = false;
      if (!ended) {
        onReadable.run();
      }
    }

    @Override
    public synchronized void close() {
      if (entries.remove(id) != null && added) {
        control(CTL_DEL, fd, 0, id);
      }
      ended = true;
    }
  }
}
