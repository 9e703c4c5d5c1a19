package io.tensorferry.examples.weights;

import io.tensorferry.examples.Python;
import java.io.IOException;
import java.net.URISyntaxException;
import java.util.List;

/** Starts {@code python/examples/weights_trainer.py} from the checkout, with nothing to install. */
public final class PythonTrainer {
  public static final String NEEDS = "needs Python 3.11 or later with numpy and cbor2";

  private PythonTrainer() {}

  /** The arguments are the cluster's address and the {@link Gateway}'s. */
  public static void main(String[] args)
      throws IOException, InterruptedException, URISyntaxException {
    System.exit(Python.run(List.of(), "weights_trainer.py", args[1]));
  }
}
