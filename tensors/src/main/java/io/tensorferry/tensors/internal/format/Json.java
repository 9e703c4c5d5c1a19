package io.tensorferry.tensors.internal.format;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParseException;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.StreamReadFeature;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;

/** The JSON of safetensors headers and indexes. */
final class Json {
  static final JsonFactory FACTORY =
      JsonFactory.builder()
          .disable(JsonFactory.Feature.CANONICALIZE_FIELD_NAMES)
          .enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
          // The size of the header or the index is the only limit.
          .streamReadConstraints(
              StreamReadConstraints.builder()
                  .maxStringLength(Integer.MAX_VALUE)
                  .maxNameLength(Integer.MAX_VALUE)
                  .build())
          .build();

  private static final int MAX_NESTING = 64;

  private Json() {}

  /** Skips the value that starts at the current token. */
  static void skip(JsonParser json) throws IOException {
    int depth = 0;
    for (JsonToken token = json.currentToken(); token != null; token = json.nextToken()) {
      depth += token.isStructStart() ? 1 : token.isStructEnd() ? -1 : 0;
      if (depth == 0) {
        return;
      }
      if (depth > MAX_NESTING) {
        throw new JsonParseException(json, "it is nested over " + MAX_NESTING + " deep");
      }
    }
  }

  /** The first clause of an error. What follows that names Jackson's classes and settings. */
  static String problem(JsonProcessingException error) {
    String message = String.valueOf(error.getOriginalMessage());
    return Text.printable(message.split(" \\(start marker|, from `|: enable `", 2)[0], 200);
  }
}
