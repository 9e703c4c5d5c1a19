package io.tensorferry.actors.internal.config;

import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.MessageLimits;
import io.tensorferry.protocol.internal.MessageLimits.Kind;
import io.tensorferry.verbs.internal.VerbsException;

/** The settings that bound what a peer, or a hasty sender, can make one channel hold. */
public record ChannelLimits(
    MessageLimits messages,
    int queuedSends,
    long queuedBytes,
    long queuedHeap,
    int frameBytes,
    int handshakeBytes,
    int nesting,
    int peerNics) {
  private static final int MAX_FRAME_BYTES = 256 << 10;

  public static ChannelLimits from(SettingsReader read) {
    return new ChannelLimits(
        new MessageLimits(
            read.bytes(Kind.PAYLOAD.setting(), 0, Limits.MAX_MESSAGE_BYTES),
            (int) read.bytes(Kind.DESCRIPTOR.setting(), 0, Limits.MAX_DESCRIPTOR_BYTES),
            read.count(Kind.TENSORS.setting(), 0, Limits.MAX_TENSORS),
            read.count(Kind.METADATA.setting(), 0, Limits.MAX_METADATA_ENTRIES),
            (int) read.bytes(Kind.NAME.setting(), 0, Limits.MAX_NAME_BYTES),
            read.count(Kind.RANK.setting(), 0, Limits.MAX_RANK)),
        read.count("max-queued-sends", 1, Integer.MAX_VALUE),
        read.bytes("max-queued-bytes", 0, Long.MAX_VALUE / 2),
        read.bytes("max-queued-heap", 0, Long.MAX_VALUE / 2),
        // Records are padded to 8 bytes.
        (int) read.bytes("max-frame-size", Limits.MIN_FRAME_BYTES, MAX_FRAME_BYTES) & -8,
        (int)
            read.bytes(
                "max-handshake-size", Limits.MAX_BYTES_BEFORE_WELCOME, Limits.MAX_HANDSHAKE_BYTES),
        read.count("max-handshake-nesting", Limits.MIN_NESTING, Limits.MAX_NESTING),
        read.count("max-peer-nics", 1, Limits.MAX_NICS));
  }

  /** Fails the provider, as any other reason not to build its matrix does. */
  public void checkPeerNics(int claimed) {
    if (claimed > peerNics) {
      throw new VerbsException(
          "the other end has "
              + claimed
              + " NICs, above the limit of "
              + peerNics
              + ": use fewer there, or raise tensorferry.channel.max-peer-nics");
    }
  }
}
