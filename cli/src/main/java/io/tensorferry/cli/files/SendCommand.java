package io.tensorferry.cli.files;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.DeviceOption;
import io.tensorferry.cli.support.ProviderOption;
import io.tensorferry.cli.support.SecurityOptions;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.tensors.TensorDevice;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.MissingParameterException;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(name = "send", description = "Sends files and folders, and exits 0 once they are stored.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
public final class SendCommand implements Callable<Integer> {
  @Parameters(
      paramLabel = "FILE",
      arity = "1..*",
      description = "Files of any kind, or folders. FOLDER/. is what is in one.")
  private List<Path> files;

  @Option(
      names = "--to",
      paramLabel = "HOST:PORT",
      description = "Where `receive` listens. Only --dry-run can do without.")
  private @Nullable Endpoint to;

  @Option(names = "--dry-run", description = "Say what would happen, and change nothing.")
  private boolean dryRun;

  @Option(
      names = "--delete",
      description = "Have what the source lacks deleted. It fails unless `receive` has --delete.")
  private boolean delete;

  @Mixin private Exclusions exclusions;

  @Mixin private ProviderOption provider;

  @Mixin private DeviceOption device;

  @Mixin private SecurityOptions security;

  @Mixin private ChecksumOption checksums;

  @Spec private CommandSpec command;

  @Override
  public Integer call() throws IOException, InterruptedException {
    security.checkUsage();
    if (to == null && !dryRun) {
      throw new MissingParameterException(
          command.commandLine(),
          command.findOption("--to"),
          "Missing required option: '--to=HOST:PORT'");
    }
    Sources sources = Sources.of(files, exclusions);
    if (dryRun) {
      sources.excluded().forEach(path -> Terminal.result("would exclude " + path));
    }
    if (to == null) {
      for (CheckedFile file : sources.files()) {
        Terminal.result("would send " + file.name() + " (" + Terminal.size(file.size()) + ")");
      }
      return ExitCode.OK;
    }
    TensorDevice from = device.find();
    try (CommandRuntime runtime = CommandRuntime.start("send", checksums.defaults());
        Sender sender =
            Sender.connect(
                runtime,
                to,
                security.applyTo(provider.applyTo(runtime.ferry().settings())),
                state -> {})) {
      sender.send(sources, new Sender.Options(from, delete, dryRun, Terminal::result));
    }
    return ExitCode.OK;
  }
}
