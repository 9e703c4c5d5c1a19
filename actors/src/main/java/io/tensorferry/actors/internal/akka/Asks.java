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
  /**
   * Gives the request away, unless it throws. {@code handler} shows its events to this object.
   *
   * @param blocking whether the caller's thread will wait, so that a full queue need not refuse it
   */
  CompletableFuture<TensorMessage> ask(
      ActorRef<?> channel,
      ActorRef<?> handler,
      TensorMessage message,
      Duration timeout,
      boolean blocking);

  /** Says whether the event was a reply or a request's answer, which nobody else should see. */
  boolean consume(Object event);

  /** Fails every request, and all later ones: the handler will show no more events. */
  void end(String reason);
}
