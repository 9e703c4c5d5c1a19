package io.tensorferry.cli;

import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
    name = "send",
    description = "Sends safetensors files, and exits 0 once the receiver has them on disk.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class SendCommand implements Callable<Integer> {
  @Parameters(paramLabel = "FILE", arity = "1..*", description = "The files to send.")
  private List<Path> files;

  @Option(
      names = "--to",
      required = true,
      paramLabel = "HOST:PORT",
      description = "Where `receive` listens.")
  private Endpoint to;

  @Mixin private ProviderOption provider;

  @Mixin private SecurityOptions security;

  @Mixin private ChecksumOption checksums;

  @Override
  public Integer call() throws IOException, InterruptedException {
    security.checkUsage();
    Collection<Path> checked = checkFiles();
    try (Node node = Node.start("send", checksums.defaults());
        Sender sender =
            Sender.connect(
                node,
                to,
                security.applyTo(provider.applyTo(node.ferry().settings())),
                state -> {})) {
      for (Path path : checked) {
        try (SourceFile file = SourceFile.open(path)) {
          boolean existed = sender.send(file);
          Terminal.result(
              "sent "
                  + file.name()
                  + " ("
                  + Terminal.size(file.size())
                  + (existed ? ", already there)" : ")"));
        }
      }
      sender.finish();
    }
    return ExitCode.OK;
  }

  /** Finds a bad file before anything is sent. A file that is named twice is sent once. */
  private Collection<Path> checkFiles() throws IOException {
    Map<String, Path> byName = new LinkedHashMap<>();
    for (Path path : files) {
      try (SourceFile file = SourceFile.open(path)) {
        Path other = byName.putIfAbsent(file.name(), path);
        if (other != null && !Files.isSameFile(other, path)) {
          throw new Failure(
              other + " and " + path + " would be stored under the same name: rename one");
        }
      }
    }
    return byName.values();
  }
}
