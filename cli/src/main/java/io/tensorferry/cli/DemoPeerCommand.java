package io.tensorferry.cli;

import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;

/** The demo's second process: a receiver whose directory ends with it. */
@Command(name = DemoPeerCommand.NAME, hidden = true)
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class DemoPeerCommand implements Callable<Integer> {
  static final String NAME = "demo-peer";
  static final String SCRATCH = "scratch ";
  static final String RECEIVED = "received";

  @Mixin private ProviderOption provider;

  @Mixin private DeviceOption device;

  @Override
  public Integer call() throws IOException {
    try (Scratch scratch = Scratch.create()) {
      Inbox inbox = Inbox.open(scratch.path().resolve(RECEIVED), false, false);
      Terminal.result(SCRATCH + scratch.path());
      try (Node node =
          Node.start("demo-peer", DemoCommand.PATIENCE.withFallback(Reception.DEFAULTS))) {
        Reception reception = new Reception(node, inbox, false);
        ChannelSettings settings = device.applyTo(provider.applyTo(node.ferry().settings()));
        Terminal.result("listening on " + reception.listen(Endpoint.parse(":0"), settings));
        return reception.awaitEnd() ? ExitCode.OK : ExitCode.SOFTWARE;
      }
    }
  }
}
