package io.tensorferry.examples;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Finds what the examples' Python halves need, so that there is nothing to install. */
public final class Python {
  private Python() {}

  /** The checkout's {@code python} folder. */
  public static Path folder() throws IOException, URISyntaxException {
    Path classes =
        Path.of(Python.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    return Stream.iterate(classes, Objects::nonNull, Path::getParent)
        .map(folder -> folder.resolve("python"))
        .filter(Files::isDirectory)
        .findFirst()
        .orElseThrow(() -> new IOException("there is no python folder above " + classes));
  }

  /**
   * An interpreter that can run our package and has these others. The system's has its
   * distribution's packages, and may not be the first on the path.
   */
  public static Optional<String> with(String... packages) {
    return Stream.of("python3", "/usr/bin/python3")
        .filter(interpreter -> works(interpreter, packages))
        .findFirst();
  }

  /** Runs a script of {@code python/examples} that needs those packages, and gives its status. */
  public static int run(List<String> packages, String script, String... arguments)
      throws IOException, InterruptedException, URISyntaxException {
    String needs =
        Stream.concat(Stream.of("numpy", "cbor2"), packages.stream())
            .collect(Collectors.joining(", ", " needs Python 3.11 or later with ", ""));
    String interpreter =
        with(packages.toArray(String[]::new)).orElseThrow(() -> new IOException(script + needs));
    Path python = folder();
    ProcessBuilder command =
        new ProcessBuilder(
            interpreter, "-u", python.resolve("examples").resolve(script).toString());
    command.command().addAll(List.of(arguments));
    command.environment().put("PYTHONPATH", python.resolve("src").toString());
    return command.inheritIO().start().waitFor();
  }

  private static boolean works(String interpreter, String... packages) {
    String probe =
        "import sys; from importlib.util import find_spec; assert sys.version_info >= (3, 11)"
            + " and all(map(find_spec, ['numpy', 'cbor2', *sys.argv[1:]]))";
    try {
      ProcessBuilder command = new ProcessBuilder(interpreter, "-c", probe);
      command.command().addAll(List.of(packages));
      return command.redirectError(Redirect.DISCARD).start().onExit().join().exitValue() == 0;
    } catch (IOException notInstalled) {
      return false;
    }
  }
}
