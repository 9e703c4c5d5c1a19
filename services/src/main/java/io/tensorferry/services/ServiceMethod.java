package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.concurrent.CompletionStage;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A function from request to reply, and how a {@link ServiceServer} runs it. Immutable.
 *
 * <p>The server owns the request, and closes it once the function has answered. The function gives
 * its reply away, and may make it of the request's tensors. {@link Requests#timeLeft} and {@link
 * Requests#isCancelled} tell it whether the caller still waits.
 *
 * <p>An exception fails the call as {@link Code#INTERNAL}, unless it is a {@link
 * RequestFailedException} with {@link Code#INVALID} or {@link Code#DEADLINE}. The other two codes
 * have the client send the request again, so they must not escape from a nested call by accident:
 * to use them, reply with {@link Requests#fail}.
 */
public final class ServiceMethod {
  private static final Duration MAX_DELAY = Duration.ofHours(1);

  /** Your code for one request, or for one batch. */
  @FunctionalInterface
  public interface Handler<R> {
    R handle(TensorMessage request) throws Exception;
  }

  interface Starter {
    void start(Run run, TensorMessage request) throws Exception;
  }

  final Starter starter;
  final boolean blocks;
  final @Nullable ActorRef<?> actor;

  /** 0 without batching. */
  final int maxRows;

  final long maxDelayNs;

  private ServiceMethod(
      Starter starter, boolean blocks, @Nullable ActorRef<?> actor, int maxRows, long maxDelayNs) {
    this.starter = starter;
    this.blocks = blocks;
    this.actor = actor;
    this.maxRows = maxRows;
    this.maxDelayNs = maxDelayNs;
  }

  /** Runs on the server's own threads, where it may block or compute for long. */
  public static ServiceMethod blocking(Handler<TensorMessage> handler) {
    requireNonNull(handler, "handler");
    return new ServiceMethod(
        (run, request) -> run.end(handler.handle(request), null), true, null, 0, 0);
  }

  /**
   * Runs on the default dispatcher, as a rule with no change of thread, so it must return at once.
   * The call counts as running until the stage completes, on any thread.
   */
  public static ServiceMethod async(Handler<? extends CompletionStage<TensorMessage>> handler) {
    requireNonNull(handler, "handler");
    Starter starter =
        (run, request) -> {
          var unused =
              requireNonNull(handler.handle(request), "the handler returned null, not a stage")
                  .whenComplete(run::end);
        };
    return new ServiceMethod(starter, false, null, 0, 0);
  }

  /**
   * Tells an actor of this JVM the command that {@code adapter} makes of each call. If the actor
   * stops, its open calls fail, and later ones are refused as {@link Code#UNAVAILABLE}.
   */
  public static <T> ServiceMethod actor(ActorRef<T> actor, Function<ServiceCall, T> adapter) {
    requireNonNull(actor, "actor");
    requireNonNull(adapter, "adapter");
    return new ServiceMethod(
        (run, request) -> actor.tell(adapter.apply(new ServiceCall(run, request))),
        false,
        actor,
        0,
        0);
  }

  /**
   * Joins requests along the first dimension, and splits the reply's tensors along it again.
   * Requests share a batch only if their names, dtypes, other dimensions and metadata are equal. A
   * batch that fails is run again in halves, so the function may see a request more than once.
   *
   * @param maxRows the most rows in a batch. A request with more is {@link Code#INVALID}.
   * @param maxDelay how long a request waits for others, if the server could start it
   */
  public ServiceMethod batched(int maxRows, Duration maxDelay) {
    if (maxRows < 1 || maxDelay.isNegative() || maxDelay.compareTo(MAX_DELAY) > 0) {
      throw new IllegalArgumentException(
          "a batch needs at least 1 row and a delay from 0 to 1 hour, not %d and %s"
              .formatted(maxRows, maxDelay));
    }
    return new ServiceMethod(starter, blocks, actor, maxRows, maxDelay.toNanos());
  }
}
