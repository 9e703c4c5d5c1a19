package io.tensorferry.examples.weights;

import io.tensorferry.examples.Python;
import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.Path;

/** Starts {@code python/examples/weights_trainer.py} from the checkout, with nothing to install. */
public final class PythonTrainer {
  public static final String NEEDS = "needs Python 3.11 or later with numpy and cbor2";

  private PythonTrainer() {}

  /** The arguments are the cluster's address and the {@link Gateway}'s. */
  public static void main(String[] args)
      throws IOException, InterruptedException, URISyntaxException {
    Path python = Python.folder();
    ProcessBuilder trainer =
        new ProcessBuilder(
            Python.with().orElseThrow(() -> new IOException("the trainer " + NEEDS)),
            "-u",
            python.resolve("examples/weights_trainer.py").toString(),
            args[1]);
    trainer.environment().put("PYTHONPATH", python.resolve("src").toString());
    System.exit(trainer.inheritIO().start().waitFor());
  }
}
