package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.Cancellable;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.RequestFailedException.Kind;
import io.tensorferry.actors.internal.akka.Asks;
import io.tensorferry.actors.internal.akka.Timeouts;
import io.tensorferry.actors.internal.requests.Deadline;
import io.tensorferry.actors.internal.requests.Metadata;
import io.tensorferry.actors.internal.requests.RequestMetadata;
import io.tensorferry.actors.internal.scope.Reason;
import io.tensorferry.actors.internal.scope.TakesRefusal;
import io.tensorferry.actors.internal.send.SendGate;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.payload.Payload;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** The requests that await a reply, and the channels that their replies may come from. */
final class OpenRequests implements Asks {
  /** How long a channel's first event gets to come through a handler that passes it on. */
  private static final Duration FORWARDING_PATIENCE = Duration.ofSeconds(1);

  private static final String WRONG_HANDLER =
      "this channel does not report to this Asker, so its replies go elsewhere: connect, listen or accept with asker.handler()";

  private static final int MAX_TRACE_CHARS = 16 << 10;

  private static final class Open implements Ask, TakesRefusal {
    final ActorRef<Channel.Command> channel;
    final Send send;
    final boolean lent;
    final Duration timeout;
    final CompletableFuture<TensorMessage> reply = new CompletableFuture<>();

    /** Whether the send is answered: its memory is free, and only that connection can reply. */
    volatile boolean left;

    /** Why the asker gave up, which waits here while the channel uses lent memory. */
    volatile @Nullable Exception givenUp;

    Open(ActorRef<Channel.Command> channel, Send send, boolean lent, Duration timeout) {
      this.channel = channel;
      this.send = send;
      this.lent = lent;
      this.timeout = timeout;
    }

    @Override
    public CompletableFuture<TensorMessage> reply() {
      return reply;
    }

    @Override
    public void cancel() {
      giveUp(new CancellationException("the asker cancelled it"));
    }

    void giveUp(Exception why) {
      // Set first: either this thread sees the answer, or the answer sees this.
      givenUp = why;
      if (!lent || left) {
        reply.completeExceptionally(why);
      } else {
        channel.tell(Channel.cancel(send));
      }
    }

    @Override
    public void onRefused(Reason reason) {
      Code code = Code.UNAVAILABLE;
      if (reason.cause() == Reason.Cause.PAST_LIMITS) {
        code = Code.INVALID;
      } else if (reason.cause() == Reason.Cause.REFUSED && !reason.equals(SendGate.AFTER_LOSS)) {
        code = Code.OVERLOADED;
      }
      reply.completeExceptionally(
          new RequestFailedException(
              Kind.NOT_SENT, code, reason.text(), "", null, reason.needsResume()));
    }

    void fail(Kind kind, String reason, @Nullable CloseReason closeReason, boolean needsResume) {
      reply.completeExceptionally(
          new RequestFailedException(kind, Code.INTERNAL, reason, "", closeReason, needsResume));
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
  public Ask ask(
      ActorRef<?> channel,
      ActorRef<?> handler,
      TensorMessage message,
      Duration timeout,
      Memory memory,
      boolean blocking) {
    requireNonNull(channel, "channel");
    requireNonNull(message, "request");
    long timeoutNs = Timeouts.check(timeout).toNanos();
    String id = idPrefix + numbers.incrementAndGet();
    Map<String, String> metadata = new LinkedHashMap<>(message.metadata());
    Metadata.unmark(metadata);
    metadata.put(Metadata.REQUEST, id);
    Payload payload =
        Metadata.pin(message, new RequestMetadata(metadata, new Deadline(timeoutNs), timeoutNs));
    if (memory == Memory.GIVEN) {
      message.close();
    } else if (memory == Memory.SURRENDERED) {
      payload.surrender();
    }
    Open request =
        new Open(channel.unsafeUpcast(), new Send(payload), memory == Memory.LENT, timeout);
    request.send.answerTo(handler.unsafeUpcast(), request).outgoing.waitsForRoom = blocking;
    // Registered first: either end() finds it, or this thread finds the end.
    open.put(id, request);
    String refusal = endReason;
    refusal = refusal == null ? send(id, request) : refusal;
    if (refusal != null) {
      open.remove(id);
      payload.release();
      request.onRefused(Reason.of(refusal));
    }
    return request;
  }

  @Override
  public boolean consume(Object event) {
    if (event instanceof Channel.Received received) {
      return consumeReply(received);
    }
    if (event instanceof Channel.Answer answer && answer.token() instanceof Open request) {
      onAnswer(request, answer);
      return true;
    }
    if (event instanceof Channel.Closed closed) {
      channels.remove(closed.channel());
      failAll(closed.channel(), closed.reason(), false);
    } else if (event instanceof Channel.Disconnected lost) {
      channels.put(lost.channel(), Optional.of(lost.reason()));
      failAll(lost.channel(), lost.reason(), lost.needsResume());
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
    open.values().forEach(request -> request.fail(Kind.CHANNEL_CLOSED, reason, null, false));
  }

  // One that has not left will yet be answered as not sent, or go over the next connection.
  private void failAll(ActorRef<Channel.Command> channel, CloseReason reason, boolean needsResume) {
    String text = reason.message() + (needsResume ? "; resume() the channel to go on" : "");
    open.values().stream()
        .filter(request -> request.left && request.channel.equals(channel))
        .forEach(request -> request.fail(Kind.CHANNEL_CLOSED, text, reason, needsResume));
  }

  private void failUnlessHeardOf(Open request) {
    Runnable check =
        () -> {
          if (!channels.containsKey(request.channel)) {
            request.fail(Kind.WRONG_HANDLER, WRONG_HANDLER, null, false);
          }
        };
    system.scheduler().scheduleOnce(FORWARDING_PATIENCE, check, system.executionContext());
  }

  private String whyNoReply(Open request) {
    Optional<CloseReason> disconnected = channels.get(request.channel);
    if (disconnected == null) {
      return request.left ? WRONG_HANDLER : "the request had not left: allow longer";
    }
    return disconnected
        .map(reason -> "there is no connection: " + reason.message())
        .orElse("allow longer, or check that the peer answers with Requests.reply");
  }

  private void expire(Open request) {
    if (!request.reply.isDone()) {
      request.giveUp(
          new TimeoutException(
              "no reply came within "
                  + request.timeout.toMillis()
                  + " ms: "
                  + whyNoReply(request)));
    }
  }

  /** Says why not, if it cannot. */
  private @Nullable String send(String id, Open request) {
    Cancellable timer;
    try {
      timer =
          system
              .scheduler()
              .scheduleOnce(request.timeout, () -> expire(request), system.executionContext());
    } catch (IllegalStateException e) {
      return "the actor system has terminated";
    }
    request.channel.tell(request.send);
    // Not whenComplete, whose own stage would make an exception, with its stack, for each failure.
    var unused =
        request.reply.handle(
            (reply, failure) -> {
              open.remove(id);
              timer.cancel();
              if (failure != null && !(failure instanceof RequestFailedException)) {
                request.channel.tell(Channel.cancel(request.send));
              }
              return null;
            });
    return null;
  }

  private void onAnswer(Open request, Channel.Answer answer) {
    if (answer.reason.cause() == Reason.Cause.PAST_DEADLINE) {
      expire(request);
    }
    request.left = true;
    Exception givenUp = request.givenUp;
    if (givenUp != null) {
      request.reply.completeExceptionally(givenUp);
    } else if (!answer.succeeded() && answer.outcome() != Outcome.UNKNOWN) {
      // UNKNOWN waits for the Closed or Disconnected that follows it and has the reason.
      request.onRefused(answer.reason);
    } else if (!channels.containsKey(request.channel)) {
      failUnlessHeardOf(request);
    }
  }

  private static RequestFailedException failureIn(Map<String, String> reply, String error) {
    String trace = reply.getOrDefault(Metadata.TRACE, "");
    return new RequestFailedException(
        Kind.FAILED_BY_PEER,
        Code.fromWire(reply.get(Metadata.CODE)),
        Text.reason(error),
        trace
            .substring(Math.max(0, trace.length() - MAX_TRACE_CHARS))
            .lines()
            // Indented, so that no line of a peer's can pass for a log's own.
            .map(line -> "  " + Text.printable(line.replace('\t', ' '), MAX_TRACE_CHARS))
            .collect(Collectors.joining("\n")),
        null,
        false);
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
        request.reply.completeExceptionally(failureIn(message.metadata(), error));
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
