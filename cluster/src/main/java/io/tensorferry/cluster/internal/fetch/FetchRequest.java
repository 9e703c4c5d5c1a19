package io.tensorferry.cluster.internal.fetch;

import io.tensorferry.cluster.internal.members.Fields;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** What a fetch asks of a lease's owner. */
record FetchRequest(String id, @Nullable Rows rows, Duration timeout) {
  /** Throws {@link IllegalArgumentException} if a field is missing or bad. */
  static FetchRequest from(TensorMessage message) {
    Fields fields = new Fields(message.metadata());
    Rows rows =
        fields.has("tensor")
            ? new Rows(fields.text("tensor"), fields.number("firstRow"), fields.number("rowCount"))
            : null;
    return new FetchRequest(fields.text("id"), rows, fields.duration("timeoutMs"));
  }

  TensorMessage toMessage() {
    TensorMessage.Builder message = TensorMessage.builder();
    Map.of("id", id, "timeoutMs", Fields.millis(timeout)).forEach(message::metadata);
    if (rows != null) {
      message
          .metadata("tensor", rows.tensor())
          .metadata("firstRow", Long.toString(rows.first()))
          .metadata("rowCount", Long.toString(rows.count()));
    }
    return message.build();
  }
}
