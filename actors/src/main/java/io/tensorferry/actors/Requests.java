package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.internal.requests.Deadline;
import io.tensorferry.actors.internal.requests.Metadata;
import io.tensorferry.actors.internal.requests.RequestMetadata;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

/**
 * Answers what an {@link Asker} asks. A request arrives like any message, and its reply is a
 * message to send back on the same channel, now or later and in any order. Safe on any thread.
 *
 * <pre>{@code
 * received.channel().tell(Channel.send(Requests.reply(received.message(), result)));
 * }</pre>
 */
public final class Requests {
  private Requests() {}

  /** Whether the message's sender waits for a reply. The message may be closed. */
  public static boolean isRequest(TensorMessage message) {
    return message.metadata().containsKey(Metadata.REQUEST);
  }

  /**
   * Whether nobody waits for this request's reply any more: its time is up, its asker has cancelled
   * it, or its channel has ended. It then needs no reply. An actor should look before it starts
   * work, since the request may have waited in its mailbox. The message may be closed.
   */
  public static boolean isCancelled(TensorMessage request) {
    Deadline deadline = RequestMetadata.deadlineOf(request.metadata());
    return deadline != null && deadline.isOver();
  }

  /**
   * How much longer the asker waits: zero once the request is {@linkplain #isCancelled cancelled},
   * and empty if the asker has not said, or has had its reply. The message may be closed.
   */
  public static Optional<Duration> timeLeft(TensorMessage request) {
    Deadline deadline = RequestMetadata.deadlineOf(request.metadata());
    long leftNs = deadline == null ? Deadline.NONE : deadline.leftNs();
    return leftNs == Deadline.NONE ? Optional.empty() : Optional.of(Duration.ofNanos(leftNs));
  }

  /**
   * Completes when the request is {@linkplain #isCancelled cancelled}, and never if its reply is
   * sent first. It does so on a background thread, which its callbacks should not block. The
   * message may be closed.
   */
  public static CompletionStage<Void> whenCancelled(TensorMessage request) {
    Deadline deadline = RequestMetadata.deadlineOf(request.metadata());
    return deadline == null ? new CompletableFuture<>() : deadline.whenOver();
  }

  /**
   * Makes {@code result} the reply to {@code request}. This call closes {@code result}, and the
   * message returned has its memory and metadata. The request stays the caller's, and may be closed
   * already.
   *
   * @throws IllegalArgumentException if {@code request} is not one
   * @throws IllegalStateException if {@code result} or one of its tensors is closed
   */
  public static TensorMessage reply(TensorMessage request, TensorMessage result) {
    String id = idOf(request);
    return Metadata.edit(
        result,
        metadata -> {
          Metadata.unmark(metadata);
          metadata.put(Metadata.REPLY, id);
        });
  }

  /**
   * A reply that fails the request, as {@link RequestFailedException.Kind#FAILED_BY_PEER} with
   * {@link Code#INTERNAL}.
   *
   * @throws IllegalArgumentException if {@code request} is not one
   */
  public static TensorMessage fail(TensorMessage request, String reason) {
    return fail(request, Code.INTERNAL, reason);
  }

  /** Like {@link #fail(TensorMessage, String)}, with a code for the asker to act on. */
  public static TensorMessage fail(TensorMessage request, Code code, String reason) {
    return TensorMessage.builder()
        .metadata(Metadata.REPLY, idOf(request))
        .metadata(Metadata.ERROR, Text.reason(requireNonNull(reason, "reason")))
        .metadata(Metadata.CODE, code.wireName)
        .build();
  }

  private static String idOf(TensorMessage request) {
    String id = request.metadata().get(Metadata.REQUEST);
    if (id == null) {
      throw new IllegalArgumentException(
          request
              + " is not a request: have its sender use ask instead of send, or check"
              + " Requests.isRequest first");
    }
    return id;
  }
}
