package io.tensorferry.examples.weights;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/** Starts {@code python/examples/weights_trainer.py} from the checkout, with nothing to install. */
public final class PythonTrainer {
  public static final String NEEDS = "needs Python 3.11 or later with numpy and cbor2";

  private PythonTrainer() {}

  /** The arguments are the cluster's address and the {@link Gateway}'s. */
  public static void main(String[] args)
      throws IOException, InterruptedException, URISyntaxException {
    Path classes =
        Path.of(PythonTrainer.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    Path python =
        Stream.iterate(classes, Objects::nonNull, Path::getParent)
            .map(folder -> folder.resolve("python"))
            .filter(Files::isDirectory)
            .findFirst()
            .orElseThrow(() -> new IOException("there is no python folder above " + classes));
    ProcessBuilder trainer =
        new ProcessBuilder(
            interpreter().orElseThrow(() -> new IOException("the trainer " + NEEDS)),
            "-u",
            python.resolve("examples/weights_trainer.py").toString(),
            args[1]);
    trainer.environment().put("PYTHONPATH", python.resolve("src").toString());
    System.exit(trainer.inheritIO().start().waitFor());
  }

  /** The system's has its distribution's packages, and may not be the first on the path. */
  public static Optional<String> interpreter() {
    return Stream.of("python3", "/usr/bin/python3").filter(PythonTrainer::works).findFirst();
  }

  private static boolean works(String interpreter) {
    String probe = "import numpy, cbor2, sys; assert sys.version_info >= (3, 11)";
    try {
      ProcessBuilder command = new ProcessBuilder(interpreter, "-c", probe);
      return command.redirectError(Redirect.DISCARD).start().onExit().join().exitValue() == 0;
    } catch (IOException notInstalled) {
      return false;
    }
  }
}
