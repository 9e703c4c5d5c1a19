package io.tensorferry.examples.inference;

import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Picks the model: the runner's argument, a Silero VAD beside the checkout, or one of our own. */
record ModelFile(String name) {
  private static final String BUILT_IN = "built-in";
  private static final String SILERO = "shared/data/silero/silero_vad_16k_op15.onnx";

  static ModelFile find() {
    return new ModelFile(
        System.getProperty(
            "example.model", Files.exists(silero()) ? silero().toString() : BUILT_IN));
  }

  byte[] read() throws IOException {
    if (name.equals(BUILT_IN)) {
      return LoudnessModel.build();
    }
    if (!Files.isRegularFile(Path.of(name))) {
      throw new IOException(
          "there is no file " + name + ": name a Silero VAD model in ONNX, or " + BUILT_IN);
    }
    return Files.readAllBytes(Path.of(name));
  }

  private static Path silero() {
    try {
      Path classes =
          Path.of(ModelFile.class.getProtectionDomain().getCodeSource().getLocation().toURI());
      return classes.resolve("../../../..").resolve(SILERO).normalize();
    } catch (URISyntaxException e) {
      throw new IllegalStateException(e);
    }
  }
}
