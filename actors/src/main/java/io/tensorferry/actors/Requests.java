package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.internal.requests.Metadata;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;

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
   * A reply that fails the request, as {@link RequestFailedException.Kind#FAILED_BY_PEER}.
   *
   * @throws IllegalArgumentException if {@code request} is not one
   */
  public static TensorMessage fail(TensorMessage request, String reason) {
    return TensorMessage.builder()
        .metadata(Metadata.REPLY, idOf(request))
        .metadata(Metadata.ERROR, Text.reason(requireNonNull(reason, "reason")))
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
