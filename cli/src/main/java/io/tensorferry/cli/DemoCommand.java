package io.tensorferry.cli;

import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Parameters;

@Command(
    name = "demo",
    description = "Moves a model to a second process, shows how, and verifies it.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class DemoCommand implements Callable<Integer> {
  /**
   * Both ends are ours and a death is seen at once, so a slow or emulated host may take its time.
   */
  static final Config PATIENCE =
      ConfigFactory.parseString(
          "tensorferry.channel { handshake-timeout = 2m, probe-timeout = 15s, peer-timeout = 2m }");

  @Parameters(
      paramLabel = "FILE",
      arity = "0..1",
      description = "A safetensors file. The default is a generated model.")
  private @Nullable Path file;

  @Mixin private ProviderOption provider;

  @Override
  public Integer call() throws IOException, InterruptedException {
    if (file != null) {
      SourceFile.open(file).close();
    }
    try (SecondProcess peer =
            SecondProcess.start(List.of(DemoPeerCommand.NAME, "--provider", provider.name()));
        Node node = Node.start("demo", PATIENCE);
        Scratch scratch = Scratch.adopt(Path.of(peer.awaitLine(DemoPeerCommand.SCRATCH)))) {
      Path model = file != null ? file : DemoModel.write(scratch.path(), node.ferry().pool());
      Endpoint endpoint = peer.awaitListening();
      Terminal.result("Process " + peer.pid() + " is listening on " + endpoint);
      send(node, endpoint, model);
      Path copy = scratch.path().resolve(DemoPeerCommand.RECEIVED).resolve(model.getFileName());
      long mismatch = Files.mismatch(model, copy);
      if (mismatch >= 0) {
        throw new Failure("the received file differs from " + model + " at byte " + mismatch);
      }
      Terminal.result("Verified: the received file is byte for byte the one sent");
    }
    return ExitCode.OK;
  }

  private void send(Node node, Endpoint endpoint, Path model)
      throws IOException, InterruptedException {
    Terminal.result("Handshake:");
    try (SourceFile source = SourceFile.open(model);
        Sender sender =
            Sender.connect(
                node, endpoint, provider.applyTo(node.ferry().settings()), DemoCommand::show)) {
      long startNs = System.nanoTime();
      sender.send(source);
      double seconds = (System.nanoTime() - startNs) / 1e9;
      sender.finish();
      Terminal.result(
          String.format(
              Locale.ROOT,
              "Moved %s (%d tensors, %s) in %.3f s: %s/s from disk to disk",
              source.name(),
              source.tensorCount(),
              Terminal.size(source.size()),
              seconds,
              Terminal.size(Math.round(source.size() / seconds))));
    }
  }

  private static void show(ChannelInfo info) {
    Terminal.result(
        "  " + info.state() + (info.provider().isEmpty() ? "" : " (" + info.provider() + ")"));
    if (info.state() != ChannelState.ESTABLISHED) {
      return;
    }
    Terminal.result("Provider: " + info.provider());
    info.skippedProviders()
        .forEach((name, why) -> Terminal.result("  skipped " + name + ": " + why));
    List<ChannelInfo.NicPair> pairs = info.pairs();
    Terminal.result(
        String.format(
            Locale.ROOT,
            "Queue pairs: %d local x %d remote",
            pairs.stream().map(ChannelInfo.NicPair::localNic).distinct().count(),
            pairs.stream().map(ChannelInfo.NicPair::remoteNic).distinct().count()));
    for (ChannelInfo.NicPair pair : pairs) {
      Terminal.result(
          "  ["
              + pair.localNic()
              + "]["
              + pair.remoteNic()
              + "] "
              + pair.device()
              + ": "
              + pair.problem().orElse("connected"));
    }
  }
}
