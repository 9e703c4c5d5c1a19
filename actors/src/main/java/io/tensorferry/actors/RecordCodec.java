package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.japi.function.Function;
import io.tensorferry.actors.internal.requests.Metadata;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.util.Base64;

/**
 * Puts a value of the user's own type beside a message's tensors, and reads it at the other end.
 * The record travels in the metadata, so it suits a header and not bulk data. As safe on any thread
 * as its two functions.
 *
 * <pre>{@code
 * RecordCodec<Query> codec =
 *     RecordCodec.ofText(
 *         "search.Query", mapper::writeValueAsString, json -> mapper.readValue(json, Query.class));
 * }</pre>
 *
 * @param <T> the record's type
 */
public final class RecordCodec<T> {
  private final String type;
  private final Function<T, String> encode;
  private final Function<String, T> decode;

  private RecordCodec(String type, Function<T, String> encode, Function<String, T> decode) {
    if (type.isBlank()) {
      throw new IllegalArgumentException(
          "a record type needs a name that both ends use, such as \"search.Query\"");
    }
    this.type = type;
    this.encode = requireNonNull(encode, "encode");
    this.decode = requireNonNull(decode, "decode");
  }

  /**
   * A codec for a text format, such as JSON. Both ends give it the same {@code type}, a name that
   * is only ever compared: no class is loaded by it.
   */
  public static <T> RecordCodec<T> ofText(
      String type, Function<T, String> encode, Function<String, T> decode) {
    return new RecordCodec<>(type, encode, decode);
  }

  /** Like {@link #ofText}, for a binary format such as Protocol Buffers. It travels as Base64. */
  public static <T> RecordCodec<T> ofBytes(
      String type, Function<T, byte[]> encode, Function<byte[], T> decode) {
    requireNonNull(encode, "encode");
    requireNonNull(decode, "decode");
    return new RecordCodec<>(
        type,
        value -> Base64.getEncoder().encodeToString(encode.apply(value)),
        text -> decode.apply(Base64.getDecoder().decode(text)));
  }

  /**
   * The same tensors and metadata with {@code value} as their one record. This call closes {@code
   * message}, unless it throws.
   *
   * @throws RecordException if the value cannot be encoded
   * @throws IllegalArgumentException if the record is past the protocol's limit on metadata
   * @throws IllegalStateException if the message or one of its tensors is closed
   */
  public TensorMessage attach(T value, TensorMessage message) {
    requireNonNull(value, "value");
    String encoded = apply(encode, value, "written", "check the codec's encoder");
    return Metadata.edit(
        message,
        metadata -> {
          metadata.put(Metadata.RECORD_TYPE, type);
          metadata.put(Metadata.RECORD, encoded);
        });
  }

  /** Whether the message has a record of this type. The message may be closed. */
  public boolean matches(TensorMessage message) {
    return type.equals(message.metadata().get(Metadata.RECORD_TYPE))
        && message.metadata().containsKey(Metadata.RECORD);
  }

  /**
   * The message's record. The message stays the caller's, and may be closed.
   *
   * @throws RecordException if it has none, one of another type, or one that cannot be decoded
   */
  public T read(TensorMessage message) {
    String actual = message.metadata().get(Metadata.RECORD_TYPE);
    String encoded = message.metadata().get(Metadata.RECORD);
    if (actual == null || encoded == null) {
      throw new RecordException(
          message + " has no record: have its sender attach one of type " + Text.quote(type), null);
    }
    if (!actual.equals(type)) {
      throw new RecordException(
          message
              + " has a record of type "
              + Text.quote(actual)
              + ", not "
              + Text.quote(type)
              + ": use codecs of one type name at both ends, or pick the codec with matches()",
          null);
    }
    return apply(decode, encoded, "read", "use the same format and fields at both ends");
  }

  @Override
  public String toString() {
    return "RecordCodec(" + Text.quote(type) + ")";
  }

  private <A, B> B apply(Function<A, B> function, A argument, String verb, String remedy) {
    try {
      return requireNonNull(function.apply(argument), "the codec returned null");
    } catch (Exception e) {
      throw new RecordException(
          "a record of type %s cannot be %s (%s): %s"
              .formatted(Text.quote(type), verb, Text.reason(e.toString()), remedy),
          e);
    }
  }
}
