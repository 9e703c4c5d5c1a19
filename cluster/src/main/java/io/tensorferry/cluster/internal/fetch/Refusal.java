package io.tensorferry.cluster.internal.fetch;

import io.tensorferry.cluster.internal.members.FailureKind;
import io.tensorferry.protocol.internal.Text;
import java.util.Arrays;

/** Why an owner fails a fetch. On the wire it is the kind's name, a colon, and text for people. */
record Refusal(FailureKind kind, String text) {
  /** One with no kind, or with that of a later release, was at least not delivered. */
  static Refusal decode(String encoded) {
    FailureKind kind =
        Arrays.stream(FailureKind.values())
            .filter(each -> encoded.startsWith(each + ": "))
            .findAny()
            .orElse(FailureKind.NOT_DELIVERED);
    return new Refusal(kind, Text.reason(encoded.replaceFirst("^[A-Z_]+: ", "")));
  }

  String encode() {
    return kind + ": " + text;
  }
}
