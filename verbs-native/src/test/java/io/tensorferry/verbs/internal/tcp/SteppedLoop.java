package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.io.IoSelector;
import java.io.IOException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectableChannel;
import java.nio.channels.SelectionKey;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.RejectedExecutionException;

/** A loop that runs only when the test's own thread steps it. */
public final class SteppedLoop implements Poller, AutoCloseable {
  private final Queue<Runnable> tasks = new ArrayDeque<>();
  private final IoSelector selector = new IoSelector("stepped", this);
  private boolean stopped;

  public SteppedLoop() throws IOException {}

  /** Returns how many callbacks and tasks ran. */
  public int step(long timeoutMs) throws IOException {
    int work = selector.select(tasks.isEmpty() ? timeoutMs : 0);
    for (; !tasks.isEmpty(); work++) {
      tasks.remove().run();
    }
    return work;
  }

  @Override
  public void execute(Runnable task) {
    if (stopped) {
      throw new RejectedExecutionException();
    }
    tasks.add(task);
  }

  @Override
  public SelectionKey register(SelectableChannel channel, int interest, Runnable onReady)
      throws ClosedChannelException {
    return selector.register(channel, interest, onReady);
  }

  @Override
  public Watch watch(int fd, Runnable onReadable) {
    throw new AssertionError("tcp needs no native descriptor");
  }

  @Override
  public void close() throws IOException {
    if (!stopped) {
      stopped = true;
      selector.close();
    }
  }
}
