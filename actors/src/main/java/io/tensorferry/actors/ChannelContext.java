package io.tensorferry.actors;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.Loop;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.MemoryException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** What the parts of one channel share, and how any of them ends it. On the loop. */
final class ChannelContext {
  private static final Logger LOG = LoggerFactory.getLogger(Channel.class);

  final Loop loop;
  final Services services;
  final ChannelSettings settings;
  final Audience audience;
  final Jobs jobs;
  final DeviceWork deviceWork = new DeviceWork(this);
  final DevicePaths devicePaths = new DevicePaths();
  final ChannelStatistics statistics;

  /** The matrix that the data path runs on, once there is one. */
  @Nullable Matrix established;

  /** The first cause to end the channel. */
  @Nullable Ending ending;

  private final Consumer<Ending> onEnding;

  /** The message that takes a channel to CLOSING and on to its stop. */
  record Ending(Kind kind, String cause) implements Channel.Command {}

  ChannelContext(
      Loop loop,
      Services services,
      ChannelSettings settings,
      Audience audience,
      Consumer<Ending> onEnding) {
    this.loop = loop;
    this.services = services;
    this.settings = settings;
    this.audience = audience;
    this.onEnding = onEnding;
    jobs = new Jobs(loop, this::crash);
    statistics = new ChannelStatistics(services.statistics, loop, audience);
  }

  /** Has the data path send whatever is ready, at the end of this turn. */
  void wake() {
    if (established != null) {
      established.wake();
    }
  }

  /** Runs {@code task} after a delay, unless the channel is ending by then. */
  Loop.Timer after(Duration delay, Runnable task) {
    return loop.schedule(Math.max(0, TimeUnit.NANOSECONDS.convert(delay)), guarded(task));
  }

  /** A task that does nothing once the channel is ending, and ends it by failing. */
  Runnable guarded(Runnable task) {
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

  void end(Kind kind, String cause) {
    if (ending == null) {
      ending = new Ending(kind, cause);
      onEnding.accept(ending);
    }
  }

  void crash(Throwable failure) {
    if (failure instanceof ProtocolException) {
      end(Kind.PROTOCOL_ERROR, "the peer broke the protocol: " + failure.getMessage());
    } else if (failure instanceof Checksums.Mismatch) {
      end(Kind.CORRUPTED, String.valueOf(failure.getMessage()));
    } else if (failure instanceof VerbsException || failure instanceof MemoryException) {
      end(Kind.LOCAL_FAILURE, Text.reason(String.valueOf(failure.getMessage())));
    } else if (failure instanceof OutOfMemoryError) {
      end(Kind.LOCAL_FAILURE, "the JVM ran out of heap or threads");
    } else {
      LOG.error("A channel failed unexpectedly", failure);
      end(Kind.LOCAL_FAILURE, "internal error: " + Text.reason(failure.toString()));
    }
  }
}
