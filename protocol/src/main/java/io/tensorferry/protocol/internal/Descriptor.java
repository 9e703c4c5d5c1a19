package io.tensorferry.protocol.internal;

import io.tensorferry.protocol.TensorSpec;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** All of a message but its tensors' bytes: names, specs and metadata. Immutable. */
public final class Descriptor {
  private static final int LINEAR_SEARCH_TENSORS = 8;

  private final String[] names;
  private final TensorSpec[] specs;
  private final Map<String, String> metadata;
  private final @Nullable Ties ties;
  private final @Nullable Map<String, Integer> index;
  private final long payloadBytes;
  private final int encodedBytes;
  private final @Nullable String excess;

  /**
   * Takes over its arguments, which nobody may change afterwards.
   *
   * @throws IllegalArgumentException on a duplicate name, or past a limit
   */
  public Descriptor(String[] names, TensorSpec[] specs, Map<String, String> metadata) {
    this(names, specs, metadata, null, true);
  }

  Descriptor(
      String[] names,
      TensorSpec[] specs,
      Map<String, String> metadata,
      @Nullable Ties ties,
      boolean limited) {
    this.ties = ties;
    this.names = names;
    this.specs = specs;
    this.metadata = metadata;
    index = names.length > LINEAR_SEARCH_TENSORS ? new HashMap<>(2 * names.length) : null;
    long payload = 0;
    String problem = above(names.length, Limits.MAX_TENSORS, "tensors", null);
    problem = above(encodedEntries(), Limits.MAX_METADATA_ENTRIES, "metadata entries", problem);
    if (!metadata.isEmpty() && metadata.containsKey(Ties.KEY)) {
      problem = "the metadata key " + Ties.KEY + " is the channel's own: leave it out";
    }
    for (int i = 0; i < names.length; i++) {
      if (index == null ? indexOf(names[i]) != i : index.put(names[i], i) != null) {
        throw new IllegalArgumentException(
            "tensor " + Text.quote(names[i]) + " appears twice: names in a message must differ");
      }
      payload += specs[i].byteSize();
      problem = above(payload, Limits.MAX_MESSAGE_BYTES, "bytes", problem);
      problem = problem == null ? nameProblem(names[i]) : problem;
    }
    payloadBytes = payload;
    long encoded = DescriptorCodec.size(names, specs, metadata, ties);
    excess =
        above(encoded, Limits.MAX_DESCRIPTOR_BYTES, "bytes of names, shapes and metadata", problem);
    if (limited && excess != null) {
      throw new IllegalArgumentException(excess);
    }
    encodedBytes = (int) Math.min(encoded, Integer.MAX_VALUE);
  }

  /** For what a file holds, which may be more than a channel carries: see {@link #excess}. */
  public static Descriptor unlimited(
      String[] names, TensorSpec[] specs, Map<String, String> metadata) {
    return new Descriptor(names, specs, metadata, null, false);
  }

  /** The same tensors under other metadata, which it takes over. It may have an {@link #excess}. */
  public Descriptor withMetadata(Map<String, String> other) {
    return new Descriptor(names, specs, other, ties, false);
  }

  /** Null unless the message has further names, for tensors that travel once. */
  public @Nullable Ties ties() {
    return ties;
  }

  /** The message as its users see it. */
  public Descriptor withEveryName() {
    return ties == null ? this : ties.all.withMetadata(metadata);
  }

  int encodedEntries() {
    return metadata.size() + (ties == null ? 0 : 1);
  }

  /** Which limit of the protocol this is past, so that it cannot be encoded, or null. */
  public @Nullable String excess() {
    return excess;
  }

  public int count() {
    return names.length;
  }

  public String name(int tensor) {
    return names[tensor];
  }

  public TensorSpec spec(int tensor) {
    return specs[tensor];
  }

  /** Unmodifiable. */
  public Map<String, String> metadata() {
    return metadata;
  }

  /** The tensors' bytes together. */
  public long payloadBytes() {
    return payloadBytes;
  }

  public int encodedBytes() {
    return encodedBytes;
  }

  /** The position of the tensor with that name, or -1. */
  public int indexOf(String name) {
    if (index != null) {
      return index.getOrDefault(name, -1);
    }
    for (int i = 0; i < names.length; i++) {
      if (names[i].equals(name)) {
        return i;
      }
    }
    return -1;
  }

  /** Whether both have the same names and specs, in the same order. */
  public boolean hasSameTensors(Descriptor other) {
    return other == this
        || (Arrays.equals(names, other.names) && Arrays.equals(specs, other.specs));
  }

  /** Whether both have the same encoding, so that one can stand for the other on the wire. */
  public boolean isSameAs(Descriptor other) {
    if (other == this) {
      return true;
    }
    if (!hasSameTensors(other) || metadata.size() != other.metadata.size()) {
      return false;
    }
    if (ties == null
        ? other.ties != null
        : other.ties == null || !ties.text.equals(other.ties.text)) {
      return false;
    }
    if (metadata.isEmpty()) {
      return true;
    }
    var others = other.metadata.entrySet().iterator();
    for (Map.Entry<String, String> entry : metadata.entrySet()) {
      if (!entry.equals(others.next())) {
        return false;
      }
    }
    return true;
  }

  private static @Nullable String above(
      long actual, long limit, String what, @Nullable String earlier) {
    return earlier != null || actual <= limit
        ? earlier
        : "a message of " + actual + " " + what + " is above the limit of " + limit + ": split it";
  }

  private static @Nullable String nameProblem(String name) {
    // A char takes at most three bytes, which spares usual names a second count.
    return name.length() <= Limits.MAX_NAME_BYTES / 3
            || Text.utf8Length(name) <= Limits.MAX_NAME_BYTES
        ? null
        : "the name of tensor "
            + Text.quote(name)
            + " is above the limit of "
            + Limits.MAX_NAME_BYTES
            + " bytes";
  }
}
