package io.tensorferry.actors.direct;

import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.internal.akka.Asks;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Waits for stages, so that a wait which is cut short loses nothing. */
final class Waiting {
  private Waiting() {}

  /** An interrupt withdraws the request, unless it is met by then: that only sets the flag. */
  static <T> T await(CompletableFuture<T> request) throws IOException, InterruptedException {
    try {
      return request.get();
    } catch (ExecutionException e) {
      throw rethrow(e);
    } catch (InterruptedException e) {
      return withdraw(request, e);
    }
  }

  /** Like {@link #await(CompletableFuture)}, and a timeout withdraws the request too. */
  static <T> T await(CompletableFuture<T> request, Duration timeout, String what)
      throws IOException, InterruptedException, TimeoutException {
    try {
      return request.get(TimeUnit.NANOSECONDS.convert(timeout), TimeUnit.NANOSECONDS);
    } catch (ExecutionException e) {
      throw rethrow(e);
    } catch (InterruptedException e) {
      return withdraw(request, e);
    } catch (TimeoutException e) {
      if (request.cancel(false)) {
        throw new TimeoutException("no " + what + " came within " + timeout.toMillis() + " ms");
      }
      return join(request);
    }
  }

  /** An interrupt cancels the send, and still waits until its memory is free. */
  static Outcome await(Transfer<Outcome> send) throws IOException, InterruptedException {
    try {
      return send.result().toCompletableFuture().get();
    } catch (ExecutionException e) {
      throw rethrow(e);
    } catch (InterruptedException interrupt) {
      send.cancel();
      Thread.currentThread().interrupt();
      try {
        return join(send.result());
      } catch (TransferFailedException e) {
        if (e.outcome() != Outcome.NOT_SENT) {
          throw e;
        }
        var unused = Thread.interrupted();
        throw interrupt;
      }
    }
  }

  /** An interrupt cancels the ask, and still waits until any memory that it lends is free. */
  static TensorMessage await(Asks.Ask ask)
      throws IOException, InterruptedException, TimeoutException {
    try {
      return ask.reply().get();
    } catch (ExecutionException e) {
      if (e.getCause() instanceof TimeoutException late) {
        late.fillInStackTrace();
        throw late;
      }
      throw rethrow(e);
    } catch (InterruptedException interrupt) {
      ask.cancel();
      if (ask.reply().handle((reply, failure) -> failure != null).join()) {
        throw interrupt;
      }
      Thread.currentThread().interrupt();
      return ask.reply().join();
    }
  }

  /** Waits through interrupts, and leaves the flag as it is. */
  static <T> T join(CompletionStage<T> stage) throws IOException {
    try {
      return stage.toCompletableFuture().join();
    } catch (CompletionException e) {
      throw rethrow(e);
    }
  }

  private static <T> T withdraw(CompletableFuture<T> request, InterruptedException interrupt)
      throws IOException, InterruptedException {
    if (request.cancel(false)) {
      throw interrupt;
    }
    Thread.currentThread().interrupt();
    return join(request);
  }

  private static IOException rethrow(Exception wrapper) {
    Throwable cause = wrapper.getCause();
    if (cause instanceof RuntimeException unchecked) {
      throw unchecked;
    }
    if (cause instanceof TransferFailedException
        || cause instanceof ChannelClosedException
        || cause instanceof RequestFailedException) {
      // It was made for this caller alone, on a thread whose stack says nothing.
      cause.fillInStackTrace();
    }
    return cause instanceof IOException checked ? checked : new IOException(cause);
  }
}
