package io.tensorferry.protocol.internal;

import org.jspecify.annotations.Nullable;

/**
 * The largest message that one end takes. Each end states its own in the handshake, so that a
 * sender refuses a message before anything of it is sent.
 */
public record MessageLimits(
    long payloadBytes,
    int descriptorBytes,
    int tensors,
    int metadataEntries,
    int nameBytes,
    int rank) {
  /** The most that any end may take, and what one that states none does. */
  public static final MessageLimits PROTOCOL =
      new MessageLimits(
          Limits.MAX_MESSAGE_BYTES,
          Limits.MAX_DESCRIPTOR_BYTES,
          Limits.MAX_TENSORS,
          Limits.MAX_METADATA_ENTRIES,
          Limits.MAX_NAME_BYTES,
          Limits.MAX_RANK);

  /** One of the limits. */
  public enum Kind {
    PAYLOAD("max-message-size", "bytes"),
    DESCRIPTOR("max-descriptor-size", "bytes of names, shapes and metadata"),
    TENSORS("max-tensors", "tensors"),
    METADATA("max-metadata-entries", "metadata entries"),
    NAME("max-name-length", "bytes in a tensor's name"),
    RANK("max-rank", "dimensions in a tensor");

    private final String setting;
    private final String unit;

    Kind(String setting, String unit) {
      this.setting = setting;
      this.unit = unit;
    }

    /** Its name under {@code tensorferry.channel}. */
    public String setting() {
      return setting;
    }

    /** For what a peer sent in spite of the limit. */
    void enforce(long actual, long limit) {
      if (actual > limit) {
        throw new ProtocolException(refusal(actual, limit));
      }
    }

    private String refusal(long actual, long limit) {
      return "a message with "
          + actual
          + " "
          + unit
          + " is above the limit of "
          + limit
          + ": send less in one, or raise the receiver's tensorferry.channel."
          + setting;
    }
  }

  /** Why the message is refused, or null. With the default limits it reads no name or shape. */
  public @Nullable String refusal(Descriptor message) {
    if (message.excess() != null) {
      return message.excess();
    }
    if (message.payloadBytes() > payloadBytes) {
      return Kind.PAYLOAD.refusal(message.payloadBytes(), payloadBytes);
    }
    if (message.encodedBytes() > descriptorBytes) {
      return Kind.DESCRIPTOR.refusal(message.encodedBytes(), descriptorBytes);
    }
    if (message.count() > tensors) {
      return Kind.TENSORS.refusal(message.count(), tensors);
    }
    if (metadataEntries < Limits.MAX_METADATA_ENTRIES
        && message.encodedEntries() > metadataEntries) {
      return Kind.METADATA.refusal(message.encodedEntries(), metadataEntries);
    }
    return nameBytes < Limits.MAX_NAME_BYTES || rank < Limits.MAX_RANK
        ? tensorRefusal(message)
        : null;
  }

  private @Nullable String tensorRefusal(Descriptor message) {
    for (int i = 0; i < message.count(); i++) {
      long bytes = Text.utf8Length(message.name(i));
      if (bytes > nameBytes) {
        return Kind.NAME.refusal(bytes, nameBytes);
      }
      if (message.spec(i).rank() > rank) {
        return Kind.RANK.refusal(message.spec(i).rank(), rank);
      }
    }
    return null;
  }
}
