package io.tensorferry.versions;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;

/** A channel that may still be opening, for a thread that waits and may be interrupted. */
final class Link implements AutoCloseable {
  /** Requests queue behind each other, so the caller's patience with the oldest is what counts. */
  private static final Duration ASK_TIMEOUT = Duration.ofMinutes(5);

  private final CompletableFuture<AsyncChannel> opening;

  Link(CompletableFuture<AsyncChannel> opening) {
    this.opening = opening;
  }

  /** Takes an ask's reply, or gives the ask up. */
  static TensorMessage reply(CompletableFuture<TensorMessage> ask, Duration patience)
      throws InterruptedException, ExecutionException {
    try {
      return get(ask, patience);
    } catch (InterruptedException | ExecutionException e) {
      Wire.abandon(ask);
      throw e;
    }
  }

  AsyncChannel channel(Duration patience) throws InterruptedException, ExecutionException {
    return get(opening, patience);
  }

  CompletableFuture<TensorMessage> ask(TensorMessage.Builder request, Duration patience)
      throws InterruptedException, ExecutionException {
    return channel(patience).ask(request.build(), ASK_TIMEOUT);
  }

  @Override
  public void close() {
    opening.cancel(false);
    var unused = opening.thenCompose(channel -> channel.close(Duration.ZERO));
  }

  private static <T> T get(CompletableFuture<T> future, Duration patience)
      throws InterruptedException, ExecutionException {
    if (Thread.interrupted()) {
      throw new InterruptedException(); // A future that is done does not look.
    }
    try {
      return future.get(patience.toMillis(), MILLISECONDS);
    } catch (TimeoutException e) {
      throw new ExecutionException("no answer came in " + patience.toSeconds() + " s", e);
    }
  }
}
