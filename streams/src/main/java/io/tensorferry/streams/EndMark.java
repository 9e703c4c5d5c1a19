package io.tensorferry.streams;

import io.tensorferry.actors.Peer;
import io.tensorferry.actors.internal.requests.Metadata;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The message that ends one direction of a stream, as docs/contributing/protocol.md has it. A
 * channel closes both ways at once, and its close does not tell a stream's completion from its
 * failure.
 */
final class EndMark {
  private static final String STREAM = "tensorferry.stream";
  static final String END = "tensorferry.end";

  private EndMark() {}

  /** Adds to hello metadata that this end sends and understands marks. */
  static Map<String, String> announcedIn(Map<String, String> hello) {
    Map<String, String> entries = new LinkedHashMap<>(hello);
    entries.put(STREAM, "1");
    return entries;
  }

  static boolean isKnownTo(Peer peer) {
    return peer.metadata().containsKey(STREAM);
  }

  /** It has the count, since it may leave before the news that an element was declined. */
  static TensorMessage completed(long sent) {
    return TensorMessage.builder().metadata(END, Long.toString(sent)).build();
  }

  static TensorMessage failed(Throwable cause) {
    return TensorMessage.builder()
        .metadata(END, "")
        .metadata(Metadata.ERROR, reasonFor(cause))
        .build();
  }

  /** What the peer is told of a failure. */
  static String reasonFor(Throwable cause) {
    return Text.reason(cause.getMessage() == null ? cause.toString() : cause.getMessage());
  }

  static boolean isOne(TensorMessage message) {
    return message.metadata().containsKey(END);
  }

  static @Nullable StreamFailedException failureIn(TensorMessage mark, long received) {
    String reason = mark.metadata().get(Metadata.ERROR);
    if (reason != null) {
      return new StreamFailedException("the peer's stream failed: " + Text.reason(reason));
    }
    String sent = mark.metadata().getOrDefault(END, "");
    return sent.equals(Long.toString(received))
        ? null
        : new StreamFailedException(
            "only %s of the peer's %s messages arrived: its error says why one was declined"
                .formatted(received, Text.reason(sent)));
  }
}
