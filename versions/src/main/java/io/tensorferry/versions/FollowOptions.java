package io.tensorferry.versions;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.ChannelSettings;
import org.jspecify.annotations.Nullable;

/**
 * How a {@link Subscriber} follows. Immutable, and safe on any thread.
 *
 * <p>With no {@link #withTensors} or {@link #withSlice} it gets every tensor. Otherwise a tensor
 * goes by the first of them whose pattern matches its name, and is left out if none does. In a
 * pattern {@code *} is any text.
 */
public final class FollowOptions {
  final String name;
  final @Nullable ChannelSettings settings;
  final boolean relay;
  final Rules selection;
  final String host;

  private FollowOptions(
      String name,
      @Nullable ChannelSettings settings,
      boolean relay,
      Rules selection,
      String host) {
    this.name = name;
    this.settings = settings;
    this.relay = relay;
    this.selection = selection;
    this.host = host;
  }

  public static FollowOptions defaults() {
    String name = "pid " + ProcessHandle.current().pid();
    return new FollowOptions(name, null, true, Rules.selection(""), Host.OWN);
  }

  /** What the publisher lists this subscriber as, in up to 256 characters. */
  public FollowOptions withName(String subscriber) {
    return new FollowOptions(Wire.name(subscriber), settings, relay, selection, host);
  }

  /** For the channels to the publisher and to other subscribers, and for the relay's listener. */
  public FollowOptions withSettings(ChannelSettings channels) {
    return new FollowOptions(name, requireNonNull(channels, "channels"), relay, selection, host);
  }

  /**
   * Whether to listen on a free port and feed other subscribers, as it does by default. Under TLS
   * that also needs {@code tls-peer-names} or a shared secret.
   */
  public FollowOptions withRelay(boolean feedsOthers) {
    return new FollowOptions(name, settings, feedsOthers, selection, host);
  }

  /** Also asks for the tensors that match, whole. */
  public FollowOptions withTensors(String pattern) {
    return withSlice(pattern, 0, 0, 1);
  }

  /**
   * Also asks for part {@code index} of {@code count}, along a dimension, of each tensor that
   * matches. Of a size {@code n}, that is from {@code n * index / count} up to {@code n * (index +
   * 1) / count}.
   *
   * @throws IllegalArgumentException if there is no such part, or past 256 patterns
   */
  public FollowOptions withSlice(String pattern, int dimension, int index, int count) {
    Rules more = Rules.selection(selection.plus(dimension + " " + index + " " + count, pattern));
    return new FollowOptions(name, settings, relay, more, host);
  }

  /** Lets one process stand for several hosts. */
  FollowOptions withHost(String other) {
    return new FollowOptions(name, settings, relay, selection, other);
  }
}
