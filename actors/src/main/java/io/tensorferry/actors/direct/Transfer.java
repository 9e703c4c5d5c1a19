package io.tensorferry.actors.direct;

import io.tensorferry.actors.Outcome;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

/**
 * A send, or a receive into the caller's memory, that is under way. The channel uses the memory
 * until the result is complete. Safe on any thread.
 *
 * @param <T> a send's {@link Outcome}, or the received message, which the caller owns
 */
public final class Transfer<T> {
  private final CompletionStage<T> result;
  private final Runnable cancel;

  Transfer(CompletableFuture<T> result, Runnable cancel) {
    this.result = result.minimalCompletionStage();
    this.cancel = cancel;
  }

  /**
   * Completes once the channel is done with the memory: with a {@link TransferFailedException} if
   * the transfer did not succeed. Cancelling this stage does not stop the transfer.
   */
  public CompletionStage<T> result() {
    return result;
  }

  /** Stops the transfer if it can still be stopped. The result says which happened. */
  public void cancel() {
    cancel.run();
  }
}
