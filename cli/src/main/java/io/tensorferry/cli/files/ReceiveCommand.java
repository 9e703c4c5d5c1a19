package io.tensorferry.cli.files;

import akka.actor.typed.ActorRef;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.DeviceOption;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.ProviderOption;
import io.tensorferry.cli.support.SecurityOptions;
import io.tensorferry.cli.support.Terminal;
import java.nio.file.Path;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(name = "receive", description = "Stores the files that `send` sends.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
public final class ReceiveCommand implements Callable<Integer> {
  @Option(
      names = "--listen",
      paramLabel = "HOST:PORT",
      defaultValue = "127.0.0.1:7421",
      description = "Where to listen (${DEFAULT-VALUE}). No host means loopback; port 0 picks one.")
  private Endpoint listen;

  @Option(
      names = "--out",
      required = true,
      paramLabel = "DIR",
      description = "Where to store files. Created if missing.")
  private Path out;

  @Option(names = "--once", description = "Exit after one sender has finished.")
  private boolean once;

  @Option(names = "--overwrite", description = "Replace a different file of the same name.")
  private boolean overwrite;

  @Option(names = "--delete", description = "Overwrite, and delete what a folder's source lacks.")
  private boolean delete;

  @Mixin private ProviderOption provider;

  @Mixin private DeviceOption device;

  @Mixin private SecurityOptions security;

  @Mixin private ChecksumOption checksums;

  @Override
  public Integer call() throws InterruptedException {
    security.checkUsage();
    var unused = device.find(); // Before the folder is made.
    OutputDirectory output = OutputDirectory.open(out, overwrite, delete);
    try (CommandRuntime runtime =
        CommandRuntime.start("receive", checksums.defaults().withFallback(FileServer.DEFAULTS))) {
      ChannelSettings settings = device.applyTo(provider.applyTo(runtime.ferry().settings()));
      if (provider.mayBeUnavailable()) {
        checkProvider(runtime, settings);
      }
      FileServer server = new FileServer(runtime, output, once);
      Terminal.result("listening on " + server.listen(listen, security.applyTo(settings)));
      return server.awaitEnd() ? ExitCode.OK : ExitCode.SOFTWARE;
    }
  }

  /** Opens a channel to this very process: better to fail now than to refuse every sender. */
  private void checkProvider(CommandRuntime runtime, ChannelSettings settings)
      throws InterruptedException {
    Tensorferry ferry = runtime.ferry();
    ActorRef<Channel.Event> nobody =
        runtime.spawn(Behaviors.receiveMessage(event -> Behaviors.same()));
    try (Listener listener =
            ferry.listen(Endpoint.parse(":0"), nobody, settings).toCompletableFuture().join();
        ProtocolChannel self =
            new ProtocolChannel(
                runtime,
                "receiver",
                handler -> ferry.connect(listener.endpoint(), handler, settings))) {
      self.awaitEstablished(state -> {});
    } catch (Failure e) {
      throw new Failure(provider.name() + " does not work on this host: " + e.getMessage(), e);
    }
  }
}
