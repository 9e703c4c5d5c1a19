package io.tensorferry.cluster.internal.fetch;

import io.tensorferry.tensors.TensorMessage;

/** The part of a leased message that a fetch wants. */
public record Rows(String tensor, long first, long count) {
  /** New handles to those rows. Throws as {@code tensor} and {@code slice} do if there are none. */
  TensorMessage cut(TensorMessage message) {
    TensorMessage.Builder part =
        TensorMessage.builder().add(tensor, message.tensor(tensor).slice(first, count));
    message.metadata().forEach(part::metadata);
    return part.build();
  }
}
