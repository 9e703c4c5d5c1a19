package io.tensorferry.cli;

import io.tensorferry.gpu.CodeObject;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.IntStream;

/** What {@code inspect} prints for a file's code objects. */
final class CodeListing {
  private CodeListing() {}

  static void print(List<CodeObject> objects, boolean json) {
    if (json) {
      printJson(objects);
    } else {
      objects.forEach(CodeListing::printText);
    }
  }

  private static void printText(CodeObject object) {
    Terminal.result(
        String.format(
            Locale.ROOT,
            "%s, code object version %d: %s, %s",
            object.target(),
            object.version(),
            Terminal.count(object.kernels().size(), "kernel"),
            Terminal.count(object.variables().size(), "variable")));
    object.kernels().forEach(CodeListing::printText);
    for (CodeObject.Variable variable : object.variables()) {
      Terminal.result("  variable " + variable.name() + ": " + variable.byteSize() + " B");
    }
  }

  private static void printText(CodeObject.Kernel kernel) {
    Terminal.result("  kernel " + kernel.name());
    Terminal.result(
        String.format(
            Locale.ROOT,
            "    registers: %d SGPR (%d spilled), %d VGPR (%d spilled), wavefront of %d",
            kernel.sgprCount(),
            kernel.sgprSpillCount(),
            kernel.vgprCount(),
            kernel.vgprSpillCount(),
            kernel.wavefrontSize()));
    Terminal.result(
        String.format(
            Locale.ROOT,
            "    segments: group %d B, private %d B, kernarg %d B",
            kernel.groupSegmentBytes(),
            kernel.privateSegmentBytes(),
            kernel.kernargSegmentBytes()));
    for (CodeObject.Argument argument : kernel.arguments()) {
      Terminal.result(
          String.format(
                  Locale.ROOT,
                  "    %s at %3d: %2d B %s %s",
                  argument.isImplicit() ? "implicit" : "argument",
                  argument.offset(),
                  argument.byteSize(),
                  argument.kind(),
                  (argument.typeName() + " " + argument.name()).strip())
              .stripTrailing());
    }
  }

  private static void printJson(List<CodeObject> objects) {
    Map<String, Object> json = Json.object("format", "code-object");
    json.put("targets", objects.stream().map(CodeObject::target).distinct().toList());
    json.put(
        "code_objects",
        objects.stream()
            .map(object -> Json.object("target", object.target(), "version", object.version()))
            .toList());
    json.put("kernels", across(objects, CodeObject::kernels, CodeListing::toJson));
    json.put(
        "variables",
        across(
            objects,
            CodeObject::variables,
            variable -> Json.object("name", variable.name(), "bytes", variable.byteSize())));
    Json.print(json);
  }

  /** One list of every object's parts, each of which says whose it is. */
  private static <T> Iterable<Map<String, Object>> across(
      List<CodeObject> objects,
      Function<CodeObject, List<T>> parts,
      Function<T, Map<String, Object>> toJson) {
    return () ->
        IntStream.range(0, objects.size())
            .boxed()
            .flatMap(
                index ->
                    parts.apply(objects.get(index)).stream()
                        .map(part -> owned(toJson.apply(part), objects.get(index), index)))
            .iterator();
  }

  private static Map<String, Object> owned(Map<String, Object> part, CodeObject object, int index) {
    part.put("target", object.target());
    part.put("code_object", index);
    return part;
  }

  private static Map<String, Object> toJson(CodeObject.Kernel kernel) {
    Map<String, Object> json = Json.object("name", kernel.name(), "symbol", kernel.symbol());
    json.put("group_segment_bytes", kernel.groupSegmentBytes());
    json.put("private_segment_bytes", kernel.privateSegmentBytes());
    json.put("kernarg_segment_bytes", kernel.kernargSegmentBytes());
    json.put("sgpr_count", kernel.sgprCount());
    json.put("vgpr_count", kernel.vgprCount());
    json.put("sgpr_spill_count", kernel.sgprSpillCount());
    json.put("vgpr_spill_count", kernel.vgprSpillCount());
    json.put("wavefront_size", kernel.wavefrontSize());
    json.put("max_workgroup_size", kernel.maxWorkgroupSize());
    json.put("arguments", kernel.arguments().stream().map(CodeListing::toJson).toList());
    return json;
  }

  private static Map<String, Object> toJson(CodeObject.Argument argument) {
    Map<String, Object> json = Json.object("name", argument.name(), "type", argument.typeName());
    json.put("kind", argument.kind());
    json.put("offset", argument.offset());
    json.put("bytes", argument.byteSize());
    json.put("implicit", argument.isImplicit());
    return json;
  }
}
