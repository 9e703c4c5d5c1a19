package io.tensorferry.cli;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.tensors.TensorDevice;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
    name = "send",
    description = "Sends tensor files and model folders, and exits 0 once they are stored.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class SendCommand implements Callable<Integer> {
  @Parameters(
      paramLabel = "FILE",
      arity = "1..*",
      description = "Safetensors, .npy or .npz files, or models' folders.")
  private List<Path> files;

  @Option(
      names = "--to",
      required = true,
      paramLabel = "HOST:PORT",
      description = "Where `receive` listens.")
  private Endpoint to;

  @Mixin private ProviderOption provider;

  @Mixin private DeviceOption device;

  @Mixin private SecurityOptions security;

  @Mixin private ChecksumOption checksums;

  @Override
  public Integer call() throws IOException, InterruptedException {
    security.checkUsage();
    List<Shipment.Item> items = Shipment.of(files);
    TensorDevice from = device.find();
    try (Node node = Node.start("send", checksums.defaults());
        Sender sender =
            Sender.connect(
                node,
                to,
                security.applyTo(provider.applyTo(node.ferry().settings())),
                state -> {})) {
      for (Shipment.Item item : items) {
        try (SourceFile file = SourceFile.open(item)) {
          String size = Terminal.size(file.size());
          Terminal.result(
              sender.send(file, from)
                  ? "skipped " + file.name() + " (" + size + ", already there)"
                  : "sent " + file.name() + " (" + size + ")");
        }
      }
      sender.finish();
    }
    return ExitCode.OK;
  }
}
