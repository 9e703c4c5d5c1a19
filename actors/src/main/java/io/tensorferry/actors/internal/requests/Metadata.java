package io.tensorferry.actors.internal.requests;

import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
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
    TensorMessage.Builder builder = TensorMessage.builder();
    metadata.forEach(builder::metadata);
    List<Tensor> shares = new ArrayList<>();
    try {
      for (Map.Entry<String, Tensor> tensor : message.tensors().entrySet()) {
        Tensor share = tensor.getValue().share();
        shares.add(share);
        builder.add(tensor.getKey(), share);
      }
      TensorMessage edited = builder.build();
      message.close();
      return edited;
    } catch (RuntimeException e) {
      shares.forEach(Tensor::close);
      throw e;
    }
  }

  /** Takes out what marks a request or a reply, so that a message passed on is neither. */
  public static void unmark(Map<String, String> metadata) {
    metadata.remove(REQUEST);
    metadata.remove(REPLY);
    metadata.remove(ERROR);
  }
}
