package io.tensorferry.cluster.internal.broadcast;

import io.tensorferry.tensors.TensorMessage;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * The messages between two neighbours in a broadcast's chain, which
 * docs/contributing/cluster-protocol.md describes. Each names its broadcast, and the <i>rank</i> of
 * the upstream member: how many follow that one.
 */
enum Step {
  OPEN,
  PIECE,
  WHOLE,
  READY,
  OUTCOMES,
  REFUSED,
  SUPERSEDED;

  /** The outcome of a member that has the message. Any other says why one has not. */
  static final String DELIVERED = "";

  /** Starts the key under which {@link #OUTCOMES} has a member's. */
  static final String OUTCOME_OF = "outcome ";

  /** The key by which a {@link #READY} says that a {@link #WHOLE} may end the pieces. */
  static final String TAKES_WHOLE = "whole";

  /** What the decline of a piece stands for. The code of {@link #SUPERSEDED} is its name. */
  static Step ofDecline(String reason) {
    return reason.equals(SUPERSEDED.name()) ? SUPERSEDED : REFUSED;
  }

  Map<String, String> metadata(String id, long rank, Map<String, String> fields) {
    Map<String, String> metadata = new LinkedHashMap<>(fields);
    metadata.put("step", name());
    metadata.put("id", id);
    metadata.put("rank", Long.toString(rank));
    return metadata;
  }

  TensorMessage.Builder message(String id, long rank, Map<String, String> fields) {
    TensorMessage.Builder message = TensorMessage.builder();
    metadata(id, rank, fields).forEach(message::metadata);
    return message;
  }
}
