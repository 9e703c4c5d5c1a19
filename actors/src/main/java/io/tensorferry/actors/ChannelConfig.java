package io.tensorferry.actors;

import io.tensorferry.actors.internal.config.SettingsReader;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.verbs.internal.ProviderKind;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** One channel's settings, read and checked. Immutable. */
final class ChannelConfig {
  static final int TICKS_PER_TIMEOUT = 5;

  /** Keeps a peer from making this end busy with heartbeats. */
  static final int MIN_HEARTBEAT_MS = 10;

  static final List<String> PROVIDERS =
      Arrays.stream(ProviderKind.values()).map(ProviderKind::label).toList();

  final List<String> providers;
  final ReceiveMode receiveMode;
  final TensorDevice device;
  final long deviceStagingBytes;
  final boolean gpuDirect;
  final long budgetBytes;
  final long guaranteedBytes;
  final long windowBytes;

  final ChannelLimits limits;
  final Duration handshakeTimeout;
  final Duration probeTimeout;
  final Duration peerTimeout;
  final Duration closeTimeout;
  final Duration offerTimeout;
  final Duration stallWarning;
  final Duration reconnectMinBackoff;
  final Duration reconnectMaxBackoff;
  final int controlDepth;
  final int chunkDepth;
  final int chunkBytes;
  final boolean checksums;
  final boolean sameRailOnly;
  final Map<String, String> metadata;

  /** {@code knownDevice} spares a look-up, if it is the one that the settings name. */
  ChannelConfig(SettingsReader read, Map<String, String> metadata, TensorDevice knownDevice) {
    this.metadata = metadata;
    providers = read.choices("providers", PROVIDERS);
    receiveMode = read.choice("receive-mode", ReceiveMode.class);
    device = read.device("receive-device", knownDevice);
    deviceStagingBytes = read.bytes("gpu-staging", 2 << 20, 64 << 20);
    gpuDirect = read.flag("gpu-direct");
    budgetBytes = read.bytes("budget", 1, Long.MAX_VALUE / 2);
    guaranteedBytes = read.bytes("guaranteed-budget", 0, Long.MAX_VALUE / 2);
    windowBytes = read.bytes("window", 1, 1 << 30);

    limits = ChannelLimits.from(read);
    handshakeTimeout = read.duration("handshake-timeout");
    probeTimeout = read.duration("probe-timeout");
    peerTimeout = read.duration("peer-timeout");
    closeTimeout = read.duration("close-timeout");
    offerTimeout = read.duration("offer-timeout");
    stallWarning = read.duration("stall-warning");
    reconnectMinBackoff = read.duration("reconnect-min-backoff");
    reconnectMaxBackoff = read.duration("reconnect-max-backoff");
    controlDepth = read.count("control-depth", Limits.MIN_FRAMES, Limits.MAX_QUEUE_DEPTH);
    chunkDepth = read.count("chunk-depth", 1, Limits.MAX_QUEUE_DEPTH);
    checksums = read.flag("checksums");
    sameRailOnly = read.flag("same-rail-only");
    chunkBytes = (int) read.bytes("chunk-size", Limits.MIN_FRAME_BYTES, 1 << 30);
  }

  /** Whether even a small message may be declined, so that its sender must wait for the verdict. */
  boolean declines() {
    return receiveMode != ReceiveMode.POOL || !device.isHost();
  }

  /** How often this end wants to hear from its peer. */
  int heartbeatMs() {
    return (int)
        Math.max(
            MIN_HEARTBEAT_MS,
            Math.min(Integer.MAX_VALUE, peerTimeout.toMillis() / TICKS_PER_TIMEOUT));
  }
}
