package io.tensorferry.examples.codeobject;

import static io.tensorferry.examples.Programs.check;
import static java.util.Objects.requireNonNull;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** The model: the kernel in {@code layer.cl}, and its weights. */
final class Layer {
  static final int WIDTH = 512;

  private static final String OPTIONS =
      "-x cl -cl-std=CL2.0 -target amdgcn-amd-amdhsa -mcode-object-version=4 -nogpulib -O2";

  private Layer() {}

  static float[] weights() {
    float[] weights = new float[WIDTH * WIDTH];
    for (int i = 0; i < weights.length; i++) {
      weights[i] = (i + 1f) / weights.length;
    }
    return weights;
  }

  /** A code object for a target such as {@code gfx900:xnack-}. */
  static byte[] compileFor(String target) throws IOException, InterruptedException {
    check(target.matches("gfx[a-z0-9:+-]+"), "the peer named no GPU target");
    Path output = Files.createTempFile("layer", ".hsaco");
    try (InputStream source = requireNonNull(Layer.class.getResourceAsStream("/layer.cl"))) {
      List<String> command = new ArrayList<>(List.of(clang(), "-mcpu=" + target));
      command.addAll(List.of(OPTIONS.split(" ")));
      command.addAll(List.of("-", "-o", output.toString()));
      Process clang =
          new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
      try (OutputStream input = clang.getOutputStream()) {
        source.transferTo(input);
      }
      check(clang.waitFor() == 0, command.get(0) + " failed: it needs lld, and to know " + target);
      return Files.readAllBytes(output);
    } finally {
      Files.deleteIfExists(output);
    }
  }

  private static String clang() throws IOException {
    List<String> folders =
        List.of(System.getenv().getOrDefault("PATH", "").split(File.pathSeparator));
    return Stream.of("amdclang", "clang-15", "clang")
        .flatMap(name -> folders.stream().map(folder -> Path.of(folder, name)))
        .filter(Files::isExecutable)
        .map(Path::toString)
        .findFirst()
        .orElseThrow(
            () -> new IOException("no compiler is on the PATH: install clang-15 and lld-15"));
  }
}
