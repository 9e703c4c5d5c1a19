package io.tensorferry.verbs.internal.io;

import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.VerbsException;
import java.io.IOException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectableChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/** Waits for one loop's sockets and native descriptors. See {@link Poller} for the threads. */
public final class IoSelector implements AutoCloseable {
  private final Selector selector;
  private final Executor loop;
  private final String name;
  private @Nullable DescriptorWaiter descriptors;
  private boolean closed;

  /** {@code loop} runs a task on the thread that calls {@link #select}, waking it if need be. */
  public IoSelector(String name, Executor loop) throws IOException {
    FirstUse.bringForward();
    this.selector = Selector.open();
    this.name = name;
    this.loop = loop;
  }

  public SelectionKey register(SelectableChannel channel, int interest, Runnable onReady)
      throws ClosedChannelException {
    return channel.register(selector, interest, onReady);
  }

  public synchronized Poller.Watch watch(int fd, Runnable onReadable) {
    if (closed) {
      throw new VerbsException("the event loop has stopped");
    }
    if (descriptors == null) {
      descriptors = new DescriptorWaiter(name + "-descriptors", loop);
    }
    return descriptors.watch(fd, onReadable);
  }

  /**
   * Runs the callbacks of ready sockets, after waiting at most so long for one. Returns their
   * count.
   */
  public int select(long timeoutMs) throws IOException {
    return timeoutMs <= 0
        ? selector.selectNow(IoSelector::dispatch)
        : selector.select(IoSelector::dispatch, timeoutMs);
  }

  /** Ends the current or the next wait. Any thread. */
  public void wakeUp() {
    selector.wakeup();
  }

  /** Also closes every socket that is still registered. */
  @Override
  public synchronized void close() throws IOException {
    closed = true;
    if (descriptors != null) {
      descriptors.close();
    }
    try (selector) {
      for (SelectionKey key : selector.keys()) {
        key.channel().close();
      }
    }
  }

  private static void dispatch(SelectionKey key) {
    ((Runnable) key.attachment()).run();
  }
}
