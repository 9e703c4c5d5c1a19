package io.tensorferry.cli;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.PrintableTrace;
import io.tensorferry.cli.support.SecurityOptions;
import io.tensorferry.cli.support.Terminal;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.Objects;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ScopeType;
import picocli.CommandLine.TypeConversionException;

/** What all commands share: the options before and after their names, and how they fail. */
@Command(
    name = "tensorferry",
    description = "Moves tensors between processes by RDMA, shared memory or TCP.",
    synopsisSubcommandLabel = "COMMAND")
class Root {
  private static final String LOG_LEVEL = "org.slf4j.simpleLogger.defaultLogLevel";

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      scope = ScopeType.INHERIT,
      description = "Show this help.")
  boolean help;

  @Option(names = "--version", versionHelp = true, description = "Show the version.")
  boolean version;

  @Option(
      names = "--verbose",
      scope = ScopeType.INHERIT,
      description = "Show the library's log, and stack traces.")
  boolean verbose;

  CommandLine parser() {
    CommandLine line =
        new CommandLine(this)
            // A file's name may start with @.
            .setExpandAtFiles(false)
            .setCaseInsensitiveEnumValuesAllowed(true)
            .registerConverter(Endpoint.class, Root::endpoint)
            .registerConverter(Path.class, Root::path)
            .setParameterExceptionHandler((e, unused) -> onWrongUsage(e))
            .setExecutionExceptionHandler((e, command, parsed) -> onFailure(e))
            .setExecutionStrategy(this::execute);
    String release = Root.class.getPackage().getImplementationVersion();
    line.getCommandSpec()
        .version("tensorferry " + Objects.requireNonNullElse(release, "(unpackaged)"));
    return line;
  }

  int run(String[] arguments) {
    try {
      return parser().execute(arguments);
    } catch (OutOfMemoryError e) {
      return onFailure(new Failure("out of memory: raise -Xmx in JAVA_OPTS", e));
    } catch (Error e) {
      // Left to the JVM, it would end only this thread, and Akka's would keep the process alive.
      return onFailure(e);
    }
  }

  private int execute(CommandLine.ParseResult parsed) {
    // A second process inherits the property, and with it --verbose.
    System.setProperty(LOG_LEVEL, System.getProperty(LOG_LEVEL, verbose ? "info" : "off"));
    return new CommandLine.RunLast().execute(parsed);
  }

  private int onFailure(Throwable failure) {
    Terminal.error(SecurityOptions.withOptionNames(Failure.describe(failure)));
    if (verbose) {
      PrintableTrace.of(failure).printStackTrace();
    }
    return ExitCode.SOFTWARE;
  }

  private static int onWrongUsage(ParameterException e) {
    String command = e.getCommandLine().getCommandSpec().qualifiedName();
    Terminal.error(e.getMessage() + " (see `" + command + " --help`)");
    return ExitCode.USAGE;
  }

  private static Endpoint endpoint(String text) {
    try {
      return Endpoint.parse(text);
    } catch (IllegalArgumentException e) {
      throw new TypeConversionException(e.getMessage());
    }
  }

  private static Path path(String text) {
    try {
      return Path.of(text);
    } catch (InvalidPathException e) {
      throw new TypeConversionException(Failure.describe(e));
    }
  }
}
