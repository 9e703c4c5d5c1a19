package io.tensorferry.actors.internal.scope;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.config.ChannelConfig;
import io.tensorferry.actors.internal.loop.Jobs;
import io.tensorferry.actors.internal.loop.Logs;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.MemoryException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * What every part of one channel is handed: its loop, its settings, and the way to end it. On the
 * loop.
 */
public final class ChannelScope {

  public final Loop loop;
  public final ChannelConfig settings;
  public final Jobs jobs;

  private final Runnable onEnding;
  private Runnable onWake = () -> {};
  private @Nullable Ending ending;

  public ChannelScope(Loop loop, ChannelConfig settings, Runnable onEnding) {
    this.loop = loop;
    this.settings = settings;
    this.onEnding = onEnding;
    jobs = new Jobs(loop, this::crash);
  }

  /** Has the data path, once there is one, send whatever is ready at the end of this turn. */
  public void wake() {
    onWake.run();
  }

  public void wakeWith(Runnable dataPath) {
    onWake = dataPath;
  }

  /** The first cause to end the channel, or null while it goes on. */
  public @Nullable Ending ending() {
    return ending;
  }

  /** Runs {@code task} after a delay, unless the channel is ending by then. */
  public Loop.Timer after(Duration delay, Runnable task) {
    return loop.schedule(Math.max(0, TimeUnit.NANOSECONDS.convert(delay)), guarded(task));
  }

  /** A task that does nothing once the channel is ending, and ends it by failing. */
  public Runnable guarded(Runnable task) {
    return () -> {
      try {
        if (ending == null) {
          task.run();
        }
      } catch (RuntimeException | VirtualMachineError | LinkageError e) {
        crash(e);
      }
    };
  }

  public void end(Kind kind, String cause) {
    if (ending == null) {
      ending = new Ending(kind, cause);
      onEnding.run();
    }
  }

  public void crash(Throwable failure) {
    if (failure instanceof ProtocolException) {
      end(Kind.PROTOCOL_ERROR, "the peer broke the protocol: " + failure.getMessage());
    } else if (failure instanceof CorruptedException) {
      end(Kind.CORRUPTED, String.valueOf(failure.getMessage()));
    } else if (failure instanceof VerbsException || failure instanceof MemoryException) {
      end(Kind.LOCAL_FAILURE, Text.reason(String.valueOf(failure.getMessage())));
    } else if (failure instanceof OutOfMemoryError) {
      end(Kind.LOCAL_FAILURE, "the JVM ran out of heap or threads");
    } else {
      Logs.CHANNEL.error("A channel failed unexpectedly", failure);
      end(Kind.LOCAL_FAILURE, "internal error: " + Text.reason(failure.toString()));
    }
  }
}
