package io.tensorferry.actors.internal.akka;

import akka.actor.typed.ActorRef;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/**
 * Matches one handler's replies to its requests. Any thread may ask; the handler shows it each
 * event. A request ends with its future, so a reply, a timeout and a cancel can race freely.
 */
public interface Asks {
  /** What becomes of a request's memory. */
  enum Memory {
    /** It is given away, unless the call throws. */
    GIVEN,
    /** It stays the caller's, and the ask ends only once the channel is done with it. */
    LENT,
    /** It may be handed over, but the caller keeps its handles in case the request did not run. */
    SURRENDERED
  }

  /** One request. */
  interface Ask {
    CompletableFuture<TensorMessage> reply();

    /** Like cancelling the reply, which however still waits for lent memory. */
    void cancel();
  }

  /**
   * {@code handler} shows its events to this object.
   *
   * @param blocking whether the caller's thread will wait, so that a full queue need not refuse it
   */
  Ask ask(
      ActorRef<?> channel,
      ActorRef<?> handler,
      TensorMessage message,
      Duration timeout,
      Memory memory,
      boolean blocking);

  /** Says whether the event was a reply or a request's answer, which nobody else should see. */
  boolean consume(Object event);

  /** Fails every request, and all later ones: the handler will show no more events. */
  void end(String reason);
}
