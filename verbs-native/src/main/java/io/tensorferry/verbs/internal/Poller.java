package io.tensorferry.verbs.internal;

import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectableChannel;
import java.nio.channels.SelectionKey;
import java.util.concurrent.Executor;

/** What a provider may ask of the loop that runs its channel. Every callback runs on the loop. */
public interface Poller extends Executor {
  /** Runs {@code task} on the loop, soon and in order. Any thread. */
  @Override
  void execute(Runnable task);

  /**
   * Runs {@code onReady} while the channel is ready for the key's interest set. A busy loop checks
   * only now and then, so a busy completion queue reads its sockets itself. On the loop.
   */
  SelectionKey register(SelectableChannel channel, int interest, Runnable onReady)
      throws ClosedChannelException;

  /** Starts an unarmed watch on a native descriptor, which a selector cannot hold. Any thread. */
  Watch watch(int fd, Runnable onReadable);

  /**
   * Whether several channels have lately been busy at once, so that each should be brief. On the
   * loop.
   */
  default boolean isShared() {
    return false;
  }

  /** A one-shot wait for a descriptor to be readable or hung up. */
  interface Watch extends AutoCloseable {
    /** Asks for one callback, at once if the descriptor is readable already. On the loop. */
    void arm();

    /**
     * Ends the watch. On return its callback is not running and never will, so the descriptor can
     * be closed. Any thread.
     */
    @Override
    void close();
  }
}
