package io.tensorferry.examples.versions;

import io.tensorferry.examples.Python;
import java.io.IOException;
import java.net.URISyntaxException;
import java.util.List;

/** Starts the trainer, which publishes at the address given. */
public final class TorchTrainer {
  private TorchTrainer() {}

  public static void main(String[] args)
      throws IOException, InterruptedException, URISyntaxException {
    System.exit(Python.run(List.of("torch"), "versions_trainer.py", args[0]));
  }
}
