package io.tensorferry.actors.internal.stats;

import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Description;
import jdk.jfr.Event;
import jdk.jfr.FlightRecorder;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.StackTrace;
import jdk.jfr.Threshold;
import org.jspecify.annotations.Nullable;

/**
 * Events for the JDK Flight Recorder. Their classes load only once the recorder has started: that
 * is slow, and a trimmed runtime may lack the recorder. Each {@code begin} is null if no recording
 * wants its event.
 */
public final class FlightEvents {
  private static final boolean HAS_RECORDER = ModuleLayer.boot().findModule("jdk.jfr").isPresent();

  /** An event that has begun. */
  public interface Span {
    void finish(String channel, String peer, String provider, String outcome);
  }

  private FlightEvents() {}

  static @Nullable Span beginHandshake() {
    return hasStarted() ? new Handshake().start() : null;
  }

  static @Nullable Span beginSend(long bytes) {
    return hasStarted() ? new Send(bytes).start() : null;
  }

  static @Nullable Span beginReceive(long bytes) {
    return hasStarted() ? new Receive(bytes).start() : null;
  }

  private static boolean hasStarted() {
    return HAS_RECORDER && FlightRecorder.isInitialized();
  }

  @Category("Tensorferry")
  @StackTrace(false)
  abstract static class ChannelEvent extends Event implements Span {
    @Label("Channel")
    String channel = "";

    @Label("Peer")
    String peer = "";

    @Label("Provider")
    String provider = "";

    @Label("Outcome")
    String outcome = "";

    @Nullable Span start() {
      if (!isEnabled()) {
        return null;
      }
      begin();
      return this;
    }

    @Override
    public void finish(String channel, String peer, String provider, String outcome) {
      this.channel = channel;
      this.peer = peer;
      this.provider = provider;
      this.outcome = outcome;
      commit();
    }
  }

  @Name("io.tensorferry.Handshake")
  @Label("Handshake")
  @Description("From a channel's start until it is established, or has ended without that")
  static final class Handshake extends ChannelEvent {}

  @Name("io.tensorferry.Send")
  @Label("Send")
  @Description("A large or sampled message, until it is sent, delivered or has failed")
  @Threshold("1 ms")
  static final class Send extends ChannelEvent {
    @Label("Size")
    @DataAmount
    long bytes;

    Send(long bytes) {
      this.bytes = bytes;
    }
  }

  @Name("io.tensorferry.Receive")
  @Label("Receive")
  @Description("A large or sampled message, from the first word of it until it is delivered")
  @Threshold("1 ms")
  static final class Receive extends ChannelEvent {
    @Label("Size")
    @DataAmount
    long bytes;

    Receive(long bytes) {
      this.bytes = bytes;
    }
  }
}
