package io.tensorferry.cli.inspect;

import com.fasterxml.jackson.core.JsonGenerator;
import io.tensorferry.cli.support.JsonOutput;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.TensorFile;
import java.io.IOException;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;

/** What {@code inspect} prints for a tensor file or a model's folder. */
final class TensorListing {
  private static final int MAX_COLUMN_CHARS = 72;

  private TensorListing() {}

  static void print(TensorFile file, boolean json) throws IOException {
    String format = file.format().name().toLowerCase(Locale.ROOT);
    Map<String, TensorSpec> tensors = file.tensors();
    if (json) {
      JsonOutput.print(out -> write(out, format, file));
      return;
    }
    long bytes = tensors.values().stream().mapToLong(TensorSpec::byteSize).sum();
    Terminal.result(
        format + ": " + Terminal.count(tensors.size(), "tensor") + ", " + Terminal.size(bytes));
    int width =
        Math.min(
            MAX_COLUMN_CHARS, tensors.keySet().stream().mapToInt(String::length).max().orElse(0));
    tensors.forEach(
        (name, spec) ->
            Terminal.result(
                String.format(
                    "  %s%s  %-7s %10s  %s",
                    name,
                    " ".repeat(Math.max(0, width - name.length())),
                    spec.dtype(),
                    Terminal.size(spec.byteSize()),
                    Arrays.toString(spec.shape()))));
    file.unreadable().forEach((name, why) -> Terminal.result("unreadable " + name + ": " + why));
    if (!file.variants().isEmpty()) {
      Terminal.result(
          "variants: " + String.join(", ", file.variants()) + " (choose with --variant)");
    }
    file.metadata().forEach((key, value) -> Terminal.result("metadata " + key + ": " + value));
  }

  private static void write(JsonGenerator json, String format, TensorFile file) throws IOException {
    json.writeStringField("format", format);
    json.writeArrayFieldStart("tensors");
    for (Map.Entry<String, TensorSpec> tensor : file.tensors().entrySet()) {
      long[] shape = tensor.getValue().shape();
      json.writeStartObject();
      json.writeStringField("name", tensor.getKey());
      json.writeStringField("dtype", tensor.getValue().dtype().name());
      json.writeFieldName("shape");
      json.writeArray(shape, 0, shape.length);
      json.writeNumberField("bytes", tensor.getValue().byteSize());
      json.writeEndObject();
    }
    json.writeEndArray();
    write(json, "metadata", file.metadata());
    write(json, "unreadable", file.unreadable());
    json.writeFieldName("variants");
    json.writeArray(file.variants().toArray(String[]::new), 0, file.variants().size());
  }

  private static void write(JsonGenerator json, String key, Map<String, String> texts)
      throws IOException {
    json.writeObjectFieldStart(key);
    for (Map.Entry<String, String> text : texts.entrySet()) {
      json.writeStringField(text.getKey(), text.getValue());
    }
    json.writeEndObject();
  }
}
