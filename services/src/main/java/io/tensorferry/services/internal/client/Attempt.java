package io.tensorferry.services.internal.client;

import io.tensorferry.tensors.TensorMessage;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** One ask of a call, over one connection. */
final class Attempt {
  final Call call;
  final Connection connection;
  final long startNs;

  /** Set under the call's lock. */
  @Nullable CompletableFuture<TensorMessage> reply;

  /** Whether its connection has fallen silent since it began. */
  volatile boolean stuck;

  Attempt(Call call, Connection connection, long startNs) {
    this.call = call;
    this.connection = connection;
    this.startNs = startNs;
  }
}
