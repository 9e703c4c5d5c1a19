package io.tensorferry.actors.internal.requests;

import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.payload.Payload;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;

/**
 * The reserved metadata keys of docs/contributing/protocol.md, and how a message gains or loses
 * one.
 */
public final class Metadata {
  public static final String REQUEST = "tensorferry.request";
  public static final String REPLY = "tensorferry.reply";
  public static final String ERROR = "tensorferry.error";
  public static final String TIMEOUT = "tensorferry.timeout";
  public static final String CODE = "tensorferry.code";
  public static final String TRACE = "tensorferry.trace";
  public static final String RECORD = "tensorferry.record";
  public static final String RECORD_TYPE = "tensorferry.record-type";

  private Metadata() {}

  /**
   * The same memory under other metadata. It closes {@code message}, unless it throws.
   *
   * @throws IllegalStateException if the message or one of its tensors is closed
   */
  public static TensorMessage edit(TensorMessage message, Consumer<Map<String, String>> change) {
    Map<String, String> metadata = new LinkedHashMap<>(message.metadata());
    change.accept(metadata);
    Deadline deadline = RequestMetadata.deadlineOf(message.metadata());
    Payload edited =
        pin(
            message,
            deadline != null && metadata.containsKey(REQUEST)
                ? new RequestMetadata(metadata, deadline, Deadline.NONE)
                : Collections.unmodifiableMap(metadata));
    message.close();
    return TensorAccess.get().message(edited);
  }

  /**
   * Further references to a message's memory, under metadata that nobody changes afterwards.
   *
   * @throws IllegalArgumentException if that takes the message past a limit of the protocol
   */
  public static Payload pin(TensorMessage message, Map<String, String> metadata) {
    Payload pinned = TensorAccess.get().pin(message);
    try {
      Descriptor descriptor = pinned.descriptor().withMetadata(metadata);
      if (descriptor.excess() != null) {
        throw new IllegalArgumentException(descriptor.excess());
      }
      return pinned.describedAs(descriptor);
    } catch (RuntimeException e) {
      pinned.release();
      throw e;
    }
  }

  /** Takes out what marks a request or a reply, so that a message passed on is neither. */
  public static void unmark(Map<String, String> metadata) {
    metadata.remove(REQUEST);
    metadata.remove(REPLY);
    metadata.remove(ERROR);
    metadata.remove(TIMEOUT);
    metadata.remove(CODE);
    metadata.remove(TRACE);
  }
}
