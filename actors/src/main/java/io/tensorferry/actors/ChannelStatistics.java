package io.tensorferry.actors;

import io.tensorferry.actors.internal.Loop;
import io.tensorferry.protocol.internal.Text;
import java.util.concurrent.atomic.AtomicLongArray;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What one channel reports to snapshots, meters, the log and the flight recorder. Written on the
 * loop, and read anywhere. With nobody watching, a message costs a few plain stores.
 */
final class ChannelStatistics {
  /** Every message of this size is timed: beside its copy, the clock costs nothing. */
  static final long LARGE_BYTES = 64 << 10;

  /** One in this many smaller messages is timed. A prime, so as not to keep step with batches. */
  static final int SAMPLING_INTERVAL = 61;

  static final String NO_PROVIDER = "none";

  private static final Logger LOG = LoggerFactory.getLogger(Channel.class);

  enum Direction {
    SEND(0),
    RECEIVE(1);

    final int index;

    Direction(int index) {
      this.index = index;
    }
  }

  /** The measurement of one send. */
  record Trace(long startNs, FlightEvents.@Nullable Span span) {}

  /** Only the loop writes, so an opaque store does: no atomic instruction and no fence. */
  private final AtomicLongArray messages = new AtomicLongArray(2);

  private final AtomicLongArray bytes = new AtomicLongArray(2);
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

  ChannelStatistics(Statistics system, Loop loop, Audience audience) {
    this.system = system;
    this.loop = loop;
    name = audience.channel().path().name();
    openedNs = loop.nowNs();
    // Each channel starts elsewhere, or short-lived ones would give only their first messages.
    sendsToSample = 1 + (int) (system.nextOrdinal() % SAMPLING_INTERVAL);
    receivesToSample = sendsToSample;
  }

  ChannelState state() {
    return state;
  }

  /** The provider in use or being tried. It is final before the first message is counted. */
  String provider() {
    return provider;
  }

  long messages(Direction direction) {
    return messages.getOpaque(direction.index);
  }

  long bytes(Direction direction) {
    return bytes.getOpaque(direction.index);
  }

  boolean isWaiting(Direction direction) {
    return (direction == Direction.SEND ? sendWait : receiveWait).waiting;
  }

  void onState(ChannelInfo info) {
    state = info.state();
    provider = info.provider().isEmpty() ? NO_PROVIDER : info.provider();
    peer = Text.reason(info.peer().toString());
    system.add(this);
    if (state == ChannelState.ESTABLISHED) {
      LOG.debug(
          "{} with {} is established over {}; skipped: {}",
          name,
          peer,
          provider,
          Text.reason(info.skippedProviders().toString()));
      long tookNs = loop.nowNs() - openedNs;
      system.timings().forEach(timings -> timings.onHandshake(provider, tookNs));
      endHandshake(state.name());
    } else {
      LOG.trace("{} with {} enters {}", name, peer, state);
    }
  }

  void onClosed(Channel.Closed closed) {
    LOG.debug("{} has ended: {}", name, Text.printable(closed.toString(), Integer.MAX_VALUE));
    endHandshake(closed.reason().kind().name());
    onFlush(false, false);
    system.retire(this, closed.reason().kind());
  }

  /** The data path has posted what it can, and this is what has to wait. */
  void onFlush(boolean sendsWait, boolean receivesWait) {
    sendWait.set(sendsWait);
    receiveWait.set(receivesWait);
  }

  void onSubmitted(Outgoing send) {
    if (send.bytes < LARGE_BYTES) {
      if (--sendsToSample > 0) {
        return;
      }
      sendsToSample = SAMPLING_INTERVAL;
    }
    FlightEvents.Span span = FlightEvents.beginSend(send.bytes);
    if (span != null || !system.timings().isEmpty()) {
      send.trace = new Trace(loop.nowNs(), span);
    }
  }

  /** A small message has left, and nobody waits for the peer's verdict on it. */
  void onWritten(Outgoing send) {
    count(Direction.SEND, send.bytes);
    endTrace(send, Outcome.SENT);
  }

  void onVerdict(Outgoing send, Outcome verdict) {
    if (verdict != Outcome.SENT && verdict != Outcome.DELIVERED) {
      system.onFailedSend(verdict);
      endTrace(send, verdict);
    } else if (send.awaited) {
      count(Direction.SEND, send.bytes);
      endTrace(send, Outcome.DELIVERED);
    }
  }

  void onArrived(Incoming message) {
    long size = message.descriptor.payloadBytes();
    if (size < LARGE_BYTES) {
      if (--receivesToSample > 0) {
        return;
      }
      receivesToSample = SAMPLING_INTERVAL;
    }
    message.span = FlightEvents.beginReceive(size);
  }

  /** The message was delivered or dropped. */
  void onOver(Incoming message) {
    if (message.stage == Incoming.Stage.DELIVERED) {
      count(Direction.RECEIVE, message.descriptor.payloadBytes());
    }
    if (message.span != null) {
      message.span.finish(name, peer, provider, message.stage.name());
    }
  }

  private void count(Direction direction, long size) {
    int index = direction.index;
    messages.setOpaque(index, messages.getPlain(index) + 1);
    bytes.setOpaque(index, bytes.getPlain(index) + size);
  }

  private void endTrace(Outgoing send, Outcome outcome) {
    Trace trace = send.trace;
    if (trace == null) {
      return;
    }
    send.trace = null;
    if (outcome == Outcome.SENT || outcome == Outcome.DELIVERED) {
      long tookNs = loop.nowNs() - trace.startNs;
      for (Statistics.Timings timings : system.timings()) {
        timings.onSend(provider, send.bytes >= LARGE_BYTES, outcome, tookNs);
      }
    }
    if (trace.span != null) {
      trace.span.finish(name, peer, provider, outcome.name());
    }
  }

  private void endHandshake(String outcome) {
    if (handshake != null) {
      handshake.finish(name, peer, provider, outcome);
      handshake = null;
    }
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
