package io.tensorferry.protocol.internal;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.MessageLimits.Kind;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A descriptor's binary form, little-endian and unpadded.
 *
 * <pre>
 * u32 tensors, each:  u16 length, name, u8 dtype, u8 rank, u64 dimensions[rank]
 * u32 entries, each:  u32 length, key, u32 length, value
 * </pre>
 */
public final class DescriptorCodec {
  private static final int MIN_TENSOR_BYTES = 4;
  private static final int MIN_ENTRY_BYTES = 8;
  private static final int OBJECT_BYTES = 256;
  private static final @Nullable DType[] BY_CODE = new DType[256];

  static {
    for (DType dtype : DType.values()) {
      BY_CODE[dtype.code()] = dtype;
    }
  }

  private DescriptorCodec() {}

  static long size(
      String[] names, TensorSpec[] specs, Map<String, String> metadata, @Nullable Ties ties) {
    long bytes = 2 * Integer.BYTES;
    if (ties != null) {
      bytes += MIN_ENTRY_BYTES + Ties.KEY.length() + Text.utf8Length(ties.text);
    }
    for (int i = 0; i < names.length; i++) {
      bytes += MIN_TENSOR_BYTES + Text.utf8Length(names[i]) + (long) Long.BYTES * specs[i].rank();
    }
    if (!metadata.isEmpty()) {
      for (Map.Entry<String, String> entry : metadata.entrySet()) {
        bytes +=
            MIN_ENTRY_BYTES + Text.utf8Length(entry.getKey()) + Text.utf8Length(entry.getValue());
      }
    }
    return bytes;
  }

  /**
   * About the heap that a descriptor beginning with these bytes takes, with its message's objects.
   */
  static long heapBytes(byte[] bytes, int length) {
    long claimed =
        length < Integer.BYTES
            ? 0
            : Integer.toUnsignedLong(
                ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).getInt());
    long tensors = Math.min(claimed, length / MIN_TENSOR_BYTES);
    long entries =
        Math.min(
            Limits.MAX_METADATA_ENTRIES, (length - tensors * MIN_TENSOR_BYTES) / MIN_ENTRY_BYTES);
    return 3L * length + OBJECT_BYTES * (tensors + entries / 2);
  }

  /** What its ties add to that, which only the decoded descriptor shows. */
  static long heapBytes(Ties ties) {
    return (long) OBJECT_BYTES * ties.count();
  }

  public static byte[] encode(Descriptor descriptor) {
    ByteBuffer out = ByteBuffer.allocate(descriptor.encodedBytes()).order(ByteOrder.LITTLE_ENDIAN);
    out.putInt(descriptor.count());
    for (int i = 0; i < descriptor.count(); i++) {
      byte[] name = descriptor.name(i).getBytes(StandardCharsets.UTF_8);
      TensorSpec spec = descriptor.spec(i);
      out.putShort((short) name.length)
          .put(name)
          .put((byte) spec.dtype().code())
          .put((byte) spec.rank());
      for (int axis = 0; axis < spec.rank(); axis++) {
        out.putLong(spec.dimension(axis));
      }
    }
    out.putInt(descriptor.encodedEntries());
    descriptor.metadata().forEach((key, value) -> putText(putText(out, key), value));
    Ties ties = descriptor.ties();
    if (ties != null) {
      putText(putText(out, Ties.KEY), ties.text);
    }
    return out.array();
  }

  public static Descriptor decode(byte[] bytes, int length) {
    return decode(bytes, length, MessageLimits.PROTOCOL);
  }

  /** Bytes after the metadata are ignored, so that later releases can add some. */
  public static Descriptor decode(byte[] bytes, int length, MessageLimits limits) {
    ByteBuffer in = ByteBuffer.wrap(bytes, 0, length).order(ByteOrder.LITTLE_ENDIAN);
    try {
      int count = count(in, MIN_TENSOR_BYTES, Kind.TENSORS, limits.tensors());
      String[] names = new String[count];
      TensorSpec[] specs = new TensorSpec[count];
      for (int i = 0; i < count; i++) {
        int nameBytes = Short.toUnsignedInt(in.getShort());
        Kind.NAME.enforce(nameBytes, limits.nameBytes());
        names[i] = text(in, nameBytes);
        TensorSpec spec = spec(in, names[i], limits.rank());
        // A model's layers repeat their shapes, and sharing them saves heap.
        specs[i] = i > 0 && spec.equals(specs[i - 1]) ? specs[i - 1] : spec;
      }
      Map<String, String> metadata = metadata(in, limits.metadataEntries());
      String ties = metadata.isEmpty() ? null : metadata.remove(Ties.KEY);
      Descriptor descriptor =
          new Descriptor(
              names,
              specs,
              metadata.isEmpty() ? Map.of() : Collections.unmodifiableMap(metadata),
              ties == null ? null : Ties.read(ties, names, specs, limits),
              true);
      Kind.PAYLOAD.enforce(descriptor.payloadBytes(), limits.payloadBytes());
      return descriptor;
    } catch (BufferUnderflowException e) {
      throw new ProtocolException("a descriptor is truncated");
    } catch (IllegalArgumentException e) {
      throw new ProtocolException("a descriptor is invalid: " + e.getMessage());
    }
  }

  private static TensorSpec spec(ByteBuffer in, String name, int maxRank) {
    int code = Byte.toUnsignedInt(in.get());
    DType dtype = BY_CODE[code];
    if (dtype == null) {
      throw new ProtocolException(
          "tensor " + Text.quote(name) + " has the unknown dtype " + code + ": upgrade this end");
    }
    int rank = Byte.toUnsignedInt(in.get());
    Kind.RANK.enforce(rank, maxRank);
    long[] shape = new long[rank];
    for (int axis = 0; axis < shape.length; axis++) {
      shape[axis] = in.getLong();
    }
    return TensorSpec.of(dtype, shape);
  }

  private static Map<String, String> metadata(ByteBuffer in, int maxEntries) {
    int count = count(in, MIN_ENTRY_BYTES, Kind.METADATA, maxEntries);
    if (count == 0) {
      return Map.of();
    }
    Map<String, String> metadata = new LinkedHashMap<>();
    for (int i = 0; i < count; i++) {
      String key = text(in, in.getInt());
      if (metadata.put(key, text(in, in.getInt())) != null) {
        throw new ProtocolException(
            "a descriptor has the metadata key " + Text.quote(key) + " twice");
      }
    }
    return metadata;
  }

  private static int count(ByteBuffer in, int minBytesEach, Kind kind, int limit) {
    long count = Integer.toUnsignedLong(in.getInt());
    kind.enforce(count, limit);
    if (count * minBytesEach > in.remaining()) {
      throw new BufferUnderflowException();
    }
    return (int) count;
  }

  private static ByteBuffer putText(ByteBuffer out, String text) {
    byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
    return out.putInt(bytes.length).put(bytes);
  }

  @SuppressWarnings("ByteBufferBackingArray") // The buffer wraps a whole array.
  private static String text(ByteBuffer in, int length) {
    if (length < 0 || length > in.remaining()) {
      throw new BufferUnderflowException();
    }
    int start = in.position();
    in.position(start + length);
    String text = new String(in.array(), start, length, StandardCharsets.UTF_8);
    // The fast decoder replaces bad bytes, so only a replacement character calls for the strict
    // one.
    if (text.indexOf(0xFFFD) >= 0) {
      try {
        StandardCharsets.UTF_8.newDecoder().decode(in.slice(start, length));
      } catch (CharacterCodingException e) {
        throw new ProtocolException("a descriptor has text that is not UTF-8");
      }
    }
    return text;
  }
}
