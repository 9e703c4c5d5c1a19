package io.tensorferry.examples.pythonworkers;

import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.examples.Python;
import io.tensorferry.protocol.DType;
import io.tensorferry.services.PythonWorkers;
import io.tensorferry.services.ServiceClient;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.File;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Random;

/** Calls {@code python/examples/classifier.py}, which runs a model of its own or a given one. */
public final class Classifier {
  public static final String NEEDS = "needs Python 3.11 or later with numpy, cbor2 and torch";

  private static final Duration TIMEOUT = Duration.ofMinutes(1);
  private static final int IMAGES = 32;
  private static final int SIDE = 224;

  private Classifier() {}

  public static void main(String[] args) throws Exception {
    String python = Python.with("torch").orElseThrow(() -> new IOException("the model " + NEEDS));
    Path folder = Python.folder();
    String path = folder.resolve("src") + File.pathSeparator + folder.resolve("examples");
    try (BlockingTensorferry ferry = BlockingTensorferry.create()) {
      try (PythonWorkers workers =
          PythonWorkers.builder(ferry.system(), python, "classifier:predict")
              .count(2)
              .environment("PYTHONPATH", path)
              .environment("MODEL", System.getProperty("example.model", ""))
              .start()
              .join()) {
        check(workers, ferry.pool());
      }
      Programs.checkNothingLeaked(ferry.pool());
    }
  }

  private static float[] scores(PythonWorkers workers, Tensor images) throws Exception {
    ServiceClient model = workers.client().idempotent();
    try (TensorMessage reply = model.callAndWait(TensorMessage.of("images", images), TIMEOUT)) {
      return reply.tensor("scores").toFloatArray();
    }
  }

  /** Each image must score alone as it does in the batch, although a worker dies half-way. */
  private static void check(PythonWorkers workers, TensorPool pool) throws Exception {
    try (Tensor batch = images(pool)) {
      float[] together = scores(workers, batch.share());
      int classes = together.length / IMAGES;
      Programs.check(together[0] != together[classes], "two images have the same score");
      for (int image = 0; image < IMAGES; image++) {
        if (image == IMAGES / 2) {
          ProcessHandle.of(workers.pids().get(0)).orElseThrow().destroyForcibly();
        }
        float[] alone = scores(workers, batch.slice(image, 1));
        for (int i = 0; i < classes; i++) {
          float error = Math.abs(alone[i] - together[image * classes + i]);
          Programs.check(error <= 1e-4 * (1 + Math.abs(alone[i])), "image " + image + " differs");
        }
      }
      System.out.println(IMAGES + " images scored alike in " + classes + " classes");
    }
  }

  /** Sealed, so that even a call that may be retried needs no copy. */
  private static Tensor images(TensorPool pool) {
    Tensor images = pool.allocateUninitialized(DType.F32, IMAGES, 3, SIDE, SIDE);
    FloatBuffer pixels = images.floats();
    Random random = new Random(1);
    for (int plane = 0; plane < IMAGES * 3; plane++) {
      float brightness = random.nextFloat();
      for (int pixel = 0; pixel < SIDE * SIDE; pixel++) {
        pixels.put(brightness * random.nextFloat());
      }
    }
    return images.seal();
  }
}
