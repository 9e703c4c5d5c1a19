package io.tensorferry.cli;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.TensorFile;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;

/** What {@code inspect} prints for a tensor file or a model's folder. */
final class TensorListing {
  private static final int MAX_COLUMN_CHARS = 72;

  private TensorListing() {}

  static void print(TensorFile file, boolean json) {
    String format = file.format().name().toLowerCase(Locale.ROOT);
    Map<String, TensorSpec> tensors = file.tensors();
    if (json) {
      Iterable<Object> listed =
          () -> tensors.entrySet().stream().map(TensorListing::toJson).iterator();
      Json.print(
          Json.object(
              "format",
              format,
              "tensors",
              listed,
              "metadata",
              file.metadata(),
              "unreadable",
              file.unreadable(),
              "variants",
              file.variants()));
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

  private static Object toJson(Map.Entry<String, TensorSpec> tensor) {
    TensorSpec spec = tensor.getValue();
    Map<String, Object> json = Json.object("name", tensor.getKey(), "dtype", spec.dtype().name());
    json.put("shape", Arrays.stream(spec.shape()).boxed().toList());
    json.put("bytes", spec.byteSize());
    return json;
  }
}
