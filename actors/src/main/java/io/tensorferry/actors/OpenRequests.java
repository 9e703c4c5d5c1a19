package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.Cancellable;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.RequestFailedException.Kind;
import io.tensorferry.actors.internal.akka.Asks;
import io.tensorferry.actors.internal.akka.Timeouts;
import io.tensorferry.actors.internal.requests.Metadata;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.scope.TakesRefusal;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The requests that await a reply, and the channels that their replies may come from. */
final class OpenRequests implements Asks {
  /** How long a channel's first event gets to come through a handler that passes it on. */
  private static final Duration FORWARDING_PATIENCE = Duration.ofSeconds(1);

  private static final String WRONG_HANDLER =
      "this channel does not report to this Asker, so its replies go elsewhere: connect, listen or accept with asker.handler()";

  /** {@code left} says that a connection has had the request, so that only it can reply. */
  private record Open(
      ActorRef<Channel.Command> channel, CompletableFuture<TensorMessage> reply, AtomicBoolean left)
      implements TakesRefusal {
    @Override
    public void onRefused(Reason reason) {
      fail(Kind.NOT_SENT, reason.text(), null, reason.needsResume());
    }

    void fail(Kind kind, String reason, @Nullable CloseReason closeReason) {
      fail(kind, reason, closeReason, false);
    }

    void fail(Kind kind, String reason, @Nullable CloseReason closeReason, boolean needsResume) {
      reply.completeExceptionally(
          new RequestFailedException(kind, reason, closeReason, needsResume));
    }
  }

  private final ActorSystem<?> system;
  private final Map<String, Open> open = new ConcurrentHashMap<>();

  /** The channels that report here, each with why it has no connection, if it keeps dialling. */
  private final Map<ActorRef<Channel.Command>, Optional<CloseReason>> channels =
      new ConcurrentHashMap<>();

  private final AtomicLong numbers = new AtomicLong();

  /** Tells our late replies from those to a request that the user relays for someone else. */
  private final String idPrefix = Long.toHexString(ThreadLocalRandom.current().nextLong()) + "-";

  private volatile @Nullable String endReason;

  OpenRequests(ActorSystem<?> system) {
    this.system = system;
  }

  @Override
  public CompletableFuture<TensorMessage> ask(
      ActorRef<?> channel,
      ActorRef<?> handler,
      TensorMessage message,
      Duration timeout,
      boolean blocking) {
    requireNonNull(channel, "channel");
    requireNonNull(message, "request");
    Timeouts.check(timeout);
    String id = idPrefix + numbers.incrementAndGet();
    TensorMessage marked =
        Metadata.edit(
            message,
            metadata -> {
              Metadata.unmark(metadata);
              metadata.put(Metadata.REQUEST, id);
            });
    Open request = new Open(channel.unsafeUpcast(), new CompletableFuture<>(), new AtomicBoolean());
    // Registered first: either end() finds it, or this thread finds the end.
    open.put(id, request);
    var unused = request.reply.whenComplete((reply, failure) -> open.remove(id));
    try (marked) {
      String reason = endReason;
      if (reason == null) {
        send(request, marked, handler.unsafeUpcast(), timeout, blocking);
      } else {
        request.fail(Kind.NOT_SENT, reason, null);
      }
    }
    return request.reply;
  }

  @Override
  public boolean consume(Object event) {
    if (event instanceof Channel.Received received) {
      return consumeReply(received);
    }
    if (event instanceof Channel.Answer answer && answer.token() instanceof Open request) {
      request.left.set(true);
      // UNKNOWN waits for the Closed or Disconnected that follows it and has the reason.
      if (!answer.succeeded() && answer.outcome() != Outcome.UNKNOWN) {
        request.onRefused(answer.reason);
      } else if (!channels.containsKey(request.channel)) {
        failUnlessHeardOf(request);
      }
      return true;
    }
    if (event instanceof Channel.Closed closed) {
      channels.remove(closed.channel());
      failAll(request -> request.channel.equals(closed.channel()), closed.reason(), false);
    } else if (event instanceof Channel.Disconnected lost) {
      channels.put(lost.channel(), Optional.of(lost.reason()));
      failAll(
          request -> request.channel.equals(lost.channel()) && request.left.get(),
          lost.reason(),
          lost.needsResume());
    } else if (event instanceof Channel.Established up) {
      channels.put(up.channel(), Optional.empty());
    } else if (event instanceof Channel.StateChanged changed) {
      channels.putIfAbsent(changed.channel(), Optional.empty());
    }
    return false;
  }

  @Override
  public void end(String reason) {
    endReason = reason;
    open.values().forEach(request -> request.fail(Kind.CHANNEL_CLOSED, reason, null));
  }

  private void failAll(Predicate<Open> cutOff, CloseReason reason, boolean needsResume) {
    String text = reason.message() + (needsResume ? "; resume() the channel to go on" : "");
    open.values().stream()
        .filter(cutOff)
        .forEach(request -> request.fail(Kind.CHANNEL_CLOSED, text, reason, needsResume));
  }

  private void failUnlessHeardOf(Open request) {
    Runnable check =
        () -> {
          if (!channels.containsKey(request.channel)) {
            request.fail(Kind.WRONG_HANDLER, WRONG_HANDLER, null);
          }
        };
    system.scheduler().scheduleOnce(FORWARDING_PATIENCE, check, system.executionContext());
  }

  private String whyNoReply(Open request) {
    Optional<CloseReason> disconnected = channels.get(request.channel);
    if (disconnected == null) {
      return request.left.get() ? WRONG_HANDLER : "the request had not left: allow longer";
    }
    return disconnected
        .map(reason -> "there is no connection: " + reason.message())
        .orElse("allow longer, or check that the peer answers with Requests.reply");
  }

  private void send(
      Open request,
      TensorMessage message,
      ActorRef<? super Channel.Answer> handler,
      Duration timeout,
      boolean blocking) {
    Runnable expire =
        () ->
            request.reply.completeExceptionally(
                new TimeoutException(
                    "no reply came within " + timeout.toMillis() + " ms: " + whyNoReply(request)));
    Cancellable timer;
    try {
      timer = system.scheduler().scheduleOnce(timeout, expire, system.executionContext());
    } catch (IllegalStateException e) {
      request.fail(Kind.NOT_SENT, "the actor system has terminated", null);
      return;
    }
    Send send = Channel.send(message).answerTo(handler, request);
    send.outgoing.waitsForRoom = blocking;
    Channel.Command withdraw = Channel.cancel(send);
    request.channel.tell(send);
    var unused =
        request.reply.whenComplete(
            (reply, failure) -> {
              timer.cancel();
              if (failure != null && !(failure instanceof RequestFailedException)) {
                request.channel.tell(withdraw);
              }
            });
  }

  private boolean consumeReply(Channel.Received received) {
    TensorMessage message = received.message();
    String id = message.metadata().get(Metadata.REPLY);
    // Memory that was supplied with a token must come back with it.
    if (id == null || !id.startsWith(idPrefix) || received.token() != null) {
      return false;
    }
    try (message) {
      Open request = open.get(id);
      if (request == null || !request.channel.equals(received.channel())) {
        return true;
      }
      String error = message.metadata().get(Metadata.ERROR);
      if (error != null) {
        request.fail(Kind.FAILED_BY_PEER, Text.reason(error), null);
      } else {
        TensorMessage reply = Metadata.edit(message, Metadata::unmark);
        if (!request.reply.complete(reply)) {
          reply.close();
        }
      }
    }
    return true;
  }
}
