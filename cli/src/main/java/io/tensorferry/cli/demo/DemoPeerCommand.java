package io.tensorferry.cli.demo;

import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.cli.files.FileServer;
import io.tensorferry.cli.files.OutputDirectory;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.DeviceOption;
import io.tensorferry.cli.support.ProviderOption;
import io.tensorferry.cli.support.Terminal;
import java.io.IOException;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;

/** The demo's second process: a receiver whose directory ends with it. */
@Command(name = DemoPeerCommand.NAME, hidden = true)
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
public final class DemoPeerCommand implements Callable<Integer> {
  static final String NAME = "demo-peer";
  static final String DIRECTORY = "directory ";
  static final String MEMORY = "memory ";
  static final String RECEIVED = "received";

  @Mixin private ProviderOption provider;

  @Mixin private DeviceOption device;

  @Override
  public Integer call() throws IOException {
    try (DemoDirectory directory = DemoDirectory.create()) {
      OutputDirectory output =
          OutputDirectory.open(directory.path().resolve(RECEIVED), false, false);
      Terminal.result(DIRECTORY + directory.path());
      try (CommandRuntime runtime =
          CommandRuntime.start(
              "demo-peer", DemoCommand.PATIENCE.withFallback(FileServer.DEFAULTS))) {
        FileServer server = new FileServer(runtime, output, false);
        ChannelSettings settings = provider.applyTo(runtime.ferry().settings());
        Endpoint any = Endpoint.parse(":0");
        Terminal.result("listening on " + server.listen(any, device.applyTo(settings)));
        Listener memory =
            runtime
                .ferry()
                .listen(
                    any,
                    runtime.spawn(MemoryPass.receiver(), runtime.ferry().loopProps()),
                    settings)
                .toCompletableFuture()
                .join();
        Terminal.result(MEMORY + memory.endpoint());
        return server.awaitEnd() ? ExitCode.OK : ExitCode.SOFTWARE;
      }
    }
  }
}
