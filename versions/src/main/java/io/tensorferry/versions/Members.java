package io.tensorferry.versions;

import io.tensorferry.tensors.TensorMessage;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/** What versions use of a cluster, in types that a program without one has too. */
interface Members {
  static String topic(String model, String selection) {
    byte[] name = (model + "\n" + selection).getBytes(StandardCharsets.UTF_8);
    return "versions-" + UUID.nameUUIDFromBytes(name);
  }

  /** This member's address. */
  String self();

  /** Lends the message to those of the addresses that are members. */
  CompletableFuture<?> broadcast(
      String topic, TensorMessage message, Set<String> addresses, Duration timeout);

  /** Gives away the topic's messages, until the result is run. */
  Runnable subscribe(String topic, Consumer<TensorMessage> receiver);
}
