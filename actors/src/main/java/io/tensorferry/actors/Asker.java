package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.Props;
import akka.actor.typed.Terminated;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.internal.akka.Asks.Memory;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Asks over channels. It stands between any number of channels and their handler: it takes the
 * replies, passes every other event on in order, and stops when the handler does. The peer answers
 * through {@link Requests}. Safe on any thread; no method blocks.
 *
 * <pre>{@code
 * Asker asker = Asker.create(system, handler);
 * ActorRef<Channel.Command> channel = ferry.connect(endpoint, asker.handler());
 * CompletableFuture<TensorMessage> reply = asker.ask(channel, request, Duration.ofSeconds(1));
 * }</pre>
 */
public final class Asker {
  private static final AtomicLong NAMES = new AtomicLong();

  private final OpenRequests requests;
  private final ActorRef<Channel.Event> front;

  private Asker(ActorSystem<?> system, ActorRef<Channel.Event> handler) {
    requests = new OpenRequests(system);
    front =
        system.systemActorOf(
            sorting(requests, handler),
            "tensorferry-asker-" + NAMES.incrementAndGet(),
            Props.empty());
  }

  /**
   * An asker that lives as long as {@code handler}.
   *
   * @throws IllegalStateException if the actor system has terminated
   */
  public static Asker create(ActorSystem<?> system, ActorRef<Channel.Event> handler) {
    return new Asker(system, requireNonNull(handler, "handler"));
  }

  /** The handler to connect, listen or accept with. Only those channels can be asked. */
  public ActorRef<Channel.Event> handler() {
    return front;
  }

  /**
   * Gives a request away, as {@link Channel#send} does. The result is the reply, which the caller
   * then owns, or else a {@link TimeoutException} or a {@link RequestFailedException}. It completes
   * on the default dispatcher, where a callback that blocks holds up this asker.
   *
   * <p>The request tells the peer its time left. A timeout, or cancelling this very future, takes
   * it back if it has not left yet, and otherwise {@linkplain Requests#isCancelled cancels} it at
   * the peer. A reply that comes later is closed. Only a reply shows that the channel is done with
   * the request's memory.
   *
   * @throws IllegalArgumentException unless the timeout is above 0 and at most 24 days
   * @throws IllegalStateException if the request or one of its tensors is closed
   */
  public CompletableFuture<TensorMessage> ask(
      ActorRef<Channel.Command> channel, TensorMessage request, Duration timeout) {
    return requests.ask(channel, front, request, timeout, Memory.GIVEN, false).reply();
  }

  /**
   * Like {@link #ask(ActorRef, TensorMessage, Duration)}, for an actor. {@code replyTo} gets one
   * event with {@code token}: the reply in a {@link Channel.Received}, or a {@link Failed}. Unlike
   * a piped future's, this reply is closed at once if the actor has stopped.
   */
  public void ask(
      ActorRef<Channel.Command> channel,
      TensorMessage request,
      Duration timeout,
      ActorRef<Channel.Event> replyTo,
      Object token) {
    requireNonNull(replyTo, "replyTo");
    requireNonNull(token, "token");
    var unused =
        ask(channel, request, timeout)
            .whenComplete(
                (reply, failure) ->
                    replyTo.tell(
                        failure == null
                            ? new Channel.Received(channel, reply, token)
                            : new Failed(channel, token, failure)));
  }

  /**
   * Like {@link #ask(ActorRef, TensorMessage, Duration)}, but lends the request, as {@link
   * Channel#lend} does. The caller may write to it again once the result is complete, unless the
   * caller itself completed or cancelled that, or the handler has stopped. So a timeout waits for a
   * peer that is still reading the memory, for at most the {@code peer-timeout} setting.
   */
  public CompletableFuture<TensorMessage> askLending(
      ActorRef<Channel.Command> channel, TensorMessage request, Duration timeout) {
    return requests.ask(channel, front, request, timeout, Memory.LENT, false).reply();
  }

  /**
   * Like {@link #ask(ActorRef, TensorMessage, Duration)}, for a caller that will ask elsewhere if
   * this request {@linkplain RequestFailedException#didNotRun did not run}. Its memory can be
   * handed over with no copy, and yet the message stays open, for the caller to close. Only that
   * failure makes the memory the caller's again: until then, and after any other result, neither
   * read it, write to it nor share it.
   */
  public CompletableFuture<TensorMessage> tryAsk(
      ActorRef<Channel.Command> channel, TensorMessage request, Duration timeout) {
    return requests.ask(channel, front, request, timeout, Memory.SURRENDERED, false).reply();
  }

  private static Behavior<Channel.Event> sorting(
      OpenRequests requests, ActorRef<Channel.Event> handler) {
    return Behaviors.setup(
        context -> {
          context.watch(handler);
          return Behaviors.receive(Channel.Event.class)
              .onAnyMessage(
                  event -> {
                    if (!requests.consume(event)) {
                      handler.tell(event);
                    }
                    return Behaviors.same();
                  })
              .onSignal(Terminated.class, stopped -> Behaviors.stopped())
              .onSignal(
                  PostStop.class,
                  signal -> {
                    requests.end("the asker's handler or actor system has stopped");
                    return Behaviors.same();
                  })
              .build();
        });
  }

  /** A request will get no reply. Immutable. */
  public static final class Failed implements Channel.Event {
    private final ActorRef<Channel.Command> channel;
    private final Object token;
    private final Throwable cause;

    private Failed(ActorRef<Channel.Command> channel, Object token, Throwable cause) {
      this.channel = channel;
      this.token = token;
      this.cause = cause;
    }

    @Override
    public ActorRef<Channel.Command> channel() {
      return channel;
    }

    public Object token() {
      return token;
    }

    /** A {@link TimeoutException} or a {@link RequestFailedException}. */
    public Throwable cause() {
      return cause;
    }

    @Override
    public String toString() {
      return "Failed(" + cause.getMessage() + ")";
    }
  }
}
