package io.tensorferry.cli.doctor;

import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Doctor;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.ProviderOption;
import io.tensorferry.cli.support.SecurityOptions;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(
    name = "doctor",
    description = "Says what this host offers, what is wrong with it, and how to mend that.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
public final class DoctorCommand implements Callable<Integer> {
  @Option(
      names = "--to",
      paramLabel = "HOST:PORT",
      description = "Handshake with a listener, and show which pairs of NICs work.")
  private @Nullable Endpoint to;

  @Option(names = "--json", description = "Print one JSON object.")
  private boolean json;

  @Mixin private ProviderOption provider;

  @Mixin private SecurityOptions security;

  @Override
  public Integer call() throws InterruptedException {
    security.checkUsage();
    try (CommandRuntime runtime = CommandRuntime.start("doctor")) {
      ChannelSettings settings = security.applyTo(provider.applyTo(runtime.ferry().settings()));
      Doctor.Report report =
          to == null
              ? Doctor.examineHost(runtime.system(), settings)
              : Doctor.examinePeer(runtime.system(), to, settings);
      // It is printable already, and a line of JSON must not be cut short.
      System.out.println(
          SecurityOptions.withOptionNames(json ? report.toJson() : report.toString()));
      if (!report.works()) {
        throw new Failure(
            "no provider works "
                + (to == null ? "on this host" : "with " + to)
                + ": the report says why");
      }
      return ExitCode.OK;
    }
  }
}
