package io.tensorferry.gpu;

import io.tensorferry.gpu.internal.hsa.HsaGpu;
import java.io.IOException;
import java.util.List;

/** Matches target IDs: a processor, and then the features that must be on or off. */
final class TargetIds {
  private TargetIds() {}

  /** As {@code Isa::IsCompatible} in ROCr: a feature that the code does not name may be either. */
  static boolean fits(String codeTarget, String gpuTarget) {
    List<String> wanted = parts(codeTarget);
    List<String> offered = parts(gpuTarget);
    return wanted.get(0).equals(offered.get(0)) && offered.containsAll(wanted);
  }

  /** Of the objects that fit, the one that names the most features, which is the fastest. */
  static CodeObject bestFor(HsaGpu gpu, List<CodeObject> objects) throws IOException {
    List<CodeObject> fitting =
        objects.stream().filter(object -> fits(object.target(), gpu.target())).toList();
    if (fitting.isEmpty()) {
      throw new IOException(
          "the code is for %s, but %s is a %s: compile it with -mcpu=%3$s"
              .formatted(
                  String.join(
                      ", ", objects.stream().map(CodeObject::target).distinct().limit(32).toList()),
                  gpu.name(),
                  gpu.target()));
    }
    int most = fitting.stream().mapToInt(TargetIds::partCount).max().orElseThrow();
    List<CodeObject> best = fitting.stream().filter(object -> partCount(object) == most).toList();
    if (best.size() > 1) {
      throw new IOException(
          "%s code objects fit %s equally well: list them with CodeObject.read, and load each"
              .formatted(best.size(), gpu.name()));
    }
    return best.get(0);
  }

  private static int partCount(CodeObject object) {
    return parts(object.target()).size();
  }

  private static List<String> parts(String target) {
    return List.of(target.split(":", -1));
  }
}
