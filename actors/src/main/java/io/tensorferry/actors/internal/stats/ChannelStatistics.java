package io.tensorferry.actors.internal.stats;

import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.CopyReason;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.internal.loop.Logs;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.protocol.internal.Text;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import org.jspecify.annotations.Nullable;

/**
 * What one channel reports to snapshots, meters, the log and the flight recorder. Written on the
 * loop, and read anywhere. With nobody watching, a message costs a few plain stores.
 */
public final class ChannelStatistics {
  /** Every message of this size is timed: beside its copy, the clock costs nothing. */
  static final long LARGE_BYTES = 64 << 10;

  /** One in this many smaller messages is timed. A prime, so as not to keep step with batches. */
  public static final int SAMPLING_INTERVAL = 61;

  public static final String NO_PROVIDER = "none";

  public enum Direction {
    SEND(0),
    RECEIVE(1);

    public final int index;

    Direction(int index) {
      this.index = index;
    }
  }

  /** The measurement of one send. */
  public record Trace(long startNs, FlightEvents.@Nullable Span span) {}

  /** Only the loop writes, so an opaque store does: no atomic instruction and no fence. */
  private final AtomicLongArray messages = new AtomicLongArray(2);

  private final AtomicLongArray bytes = new AtomicLongArray(2);
  private final AtomicLongArray copiedBytes = new AtomicLongArray(CopyReason.values().length);
  private final AtomicLong handedBytes = new AtomicLong();
  private final Wait sendWait = new Wait(Direction.SEND);
  private final Wait receiveWait = new Wait(Direction.RECEIVE);
  private final Loop loop;
  private final Statistics system;
  private final String name;
  private final long openedNs;

  private volatile ChannelState state = ChannelState.INITIALIZING;
  private volatile String provider = NO_PROVIDER;
  private String peer = "";
  private FlightEvents.@Nullable Span handshake = FlightEvents.beginHandshake();
  private int sendsToSample;
  private int receivesToSample;

  public ChannelStatistics(Statistics system, Loop loop, String name) {
    this.system = system;
    this.loop = loop;
    this.name = name;
    openedNs = loop.nowNs();
    // Each channel starts elsewhere, or short-lived ones would give only their first messages.
    sendsToSample = 1 + (int) (system.nextOrdinal() % SAMPLING_INTERVAL);
    receivesToSample = sendsToSample;
  }

  public ChannelState state() {
    return state;
  }

  /** The provider in use or being tried. It is final before the first message is counted. */
  String provider() {
    return provider;
  }

  public long messages(Direction direction) {
    return messages.getOpaque(direction.index);
  }

  public long bytes(Direction direction) {
    return bytes.getOpaque(direction.index);
  }

  /** What was sent with no copy, or with a reason for one. */
  public long bytesSent(@Nullable CopyReason copied) {
    return copied == null ? handedBytes.getOpaque() : copiedBytes.getOpaque(indexOf(copied));
  }

  public boolean isWaiting(Direction direction) {
    return (direction == Direction.SEND ? sendWait : receiveWait).waiting;
  }

  /** {@code skipped} says why each better provider is not in use. */
  public void onState(
      ChannelState next, String tried, String peerName, Map<String, String> skipped) {
    state = next;
    provider = tried.isEmpty() ? NO_PROVIDER : tried;
    peer = Text.reason(peerName);
    system.add(this);
    if (state == ChannelState.ESTABLISHED) {
      Logs.CHANNEL.debug(
          "{} with {} is established over {}; skipped: {}",
          name,
          peer,
          provider,
          Text.reason(skipped.toString()));
      long tookNs = loop.nowNs() - openedNs;
      system.timings().forEach(timings -> timings.onHandshake(provider, tookNs));
      endHandshake(state.name());
    } else {
      Logs.CHANNEL.trace("{} with {} enters {}", name, peer, state);
    }
  }

  public void onClosed(CloseReason.Kind kind, String description) {
    Logs.CHANNEL.debug("{} has ended: {}", name, Text.printable(description, Integer.MAX_VALUE));
    endHandshake(kind.name());
    onFlush(false, false);
    system.retire(this, kind);
  }

  /** The data path has posted what it can, and this is what has to wait. */
  public void onFlush(boolean sendsWait, boolean receivesWait) {
    sendWait.set(sendsWait);
    receiveWait.set(receivesWait);
  }

  /** Starts to measure a send, if it is sampled and anybody watches. */
  public @Nullable Trace onSubmitted(long size) {
    if (size < LARGE_BYTES) {
      if (--sendsToSample > 0) {
        return null;
      }
      sendsToSample = SAMPLING_INTERVAL;
    }
    FlightEvents.Span span = FlightEvents.beginSend(size);
    return span != null || !system.timings().isEmpty() ? new Trace(loop.nowNs(), span) : null;
  }

  /** A small message has left and nobody waits for its verdict, or else a message was delivered. */
  public void onSent(
      long size, long handed, CopyReason forRest, Outcome outcome, @Nullable Trace trace) {
    count(Direction.SEND, size);
    copiedBytes.setOpaque(indexOf(forRest), copiedBytes.getPlain(indexOf(forRest)) + size - handed);
    if (handed > 0) {
      handedBytes.setOpaque(handedBytes.getPlain() + handed);
    }

    if (trace != null) {
      long tookNs = loop.nowNs() - trace.startNs;
      for (Statistics.Timings timings : system.timings()) {
        timings.onSend(provider, size >= LARGE_BYTES, outcome, tookNs);
      }
      finish(trace.span, outcome.name());
    }
  }

  public void onFailedSend(Outcome outcome, @Nullable Trace trace) {
    system.onFailedSend(outcome);
    finish(trace == null ? null : trace.span, outcome.name());
  }

  public FlightEvents.@Nullable Span onArrived(long size) {
    if (size < LARGE_BYTES) {
      if (--receivesToSample > 0) {
        return null;
      }
      receivesToSample = SAMPLING_INTERVAL;
    }
    return FlightEvents.beginReceive(size);
  }

  public void onDelivered(long size, FlightEvents.@Nullable Span span) {
    count(Direction.RECEIVE, size);
    finish(span, "DELIVERED");
  }

  public void onDropped(FlightEvents.@Nullable Span span) {
    finish(span, "DROPPED");
  }

  @SuppressWarnings("EnumOrdinal") // Only an index into this object's own array.
  private static int indexOf(CopyReason reason) {
    return reason.ordinal();
  }

  private void count(Direction direction, long size) {
    int index = direction.index;
    messages.setOpaque(index, messages.getPlain(index) + 1);
    bytes.setOpaque(index, bytes.getPlain(index) + size);
  }

  private void finish(FlightEvents.@Nullable Span span, String outcome) {
    if (span != null) {
      span.finish(name, peer, provider, outcome);
    }
  }

  private void endHandshake(String outcome) {
    finish(handshake, outcome);
    handshake = null;
  }

  /** Times each stretch in which one direction is held up. */
  private final class Wait {
    private final Direction direction;
    private volatile boolean waiting;
    private boolean timed;
    private long startNs;

    Wait(Direction direction) {
      this.direction = direction;
    }

    void set(boolean waits) {
      if (waits != waiting) {
        change(waits);
      }
    }

    private void change(boolean waits) {
      waiting = waits;
      if (waits) {
        timed = !system.timings().isEmpty();
        startNs = timed ? loop.nowNs() : 0;
      } else if (timed) {
        long tookNs = loop.nowNs() - startNs;
        for (Statistics.Timings timings : system.timings()) {
          timings.onWait(provider, direction, tookNs);
        }
      }
    }
  }
}
