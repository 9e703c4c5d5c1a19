package io.tensorferry.cli.files;

import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.ProviderOption;
import io.tensorferry.cli.support.Seconds;
import io.tensorferry.cli.support.SecurityOptions;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.versions.Publisher;
import io.tensorferry.versions.SubscriberInfo;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(name = "publish", description = "Offers each new version of a folder to `follow`.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
public final class PublishCommand implements Callable<Integer> {
  static final String MODEL = "folder";

  private static final long POLL_MILLIS = 250;

  @Parameters(paramLabel = "FOLDER", description = "A model's folder, or a link to one.")
  private Path folder;

  @Option(
      names = "--listen",
      paramLabel = "HOST:PORT",
      defaultValue = "127.0.0.1:7422",
      description = "Where to listen (${DEFAULT-VALUE}). No host means loopback; port 0 picks one.")
  private Endpoint listen;

  @Option(
      names = "--settle",
      paramLabel = "TIME",
      defaultValue = "5s",
      converter = Seconds.class,
      description = "How long a changed folder must stay as it is (${DEFAULT-VALUE}).")
  private double settleSeconds;

  @Mixin private Exclusions exclusions;

  @Mixin private ProviderOption provider;

  @Mixin private SecurityOptions security;

  private OptionalLong latest = OptionalLong.empty();
  private String followers = "";

  @Override
  public Integer call() throws IOException, InterruptedException {
    security.checkUsage();
    if (!Files.isDirectory(folder.toRealPath())) {
      throw new Failure(folder + " is no folder: name the one that it is in");
    }
    try (CommandRuntime runtime = CommandRuntime.start("publish")) {
      ChannelSettings settings = security.applyTo(provider.applyTo(runtime.ferry().settings()));
      try (Publisher publisher = Publisher.listen(runtime.system(), listen, settings).join()) {
        Terminal.result("listening on " + publisher.endpoint());
        FolderPacker packer = new FolderPacker(runtime.ferry().pool());
        FolderState tried = null;
        while (true) {
          tried = awaitOtherThan(tried, publisher);
          if (!publish(tried, packer, publisher)) {
            tried = null;
          }
        }
      }
    }
  }

  /** Returns once the folder has been in another state for long enough. */
  private FolderState awaitOtherThan(@Nullable FolderState tried, Publisher publisher)
      throws InterruptedException {
    FolderState state = FolderState.of(folder, exclusions);
    long sinceNs = System.nanoTime();
    while (state.equals(tried) || System.nanoTime() - sinceNs < settleSeconds * 1e9) {
      Thread.sleep(POLL_MILLIS);
      showFollowers(publisher);
      FolderState now = FolderState.of(folder, exclusions);
      if (!now.equals(state)) {
        state = now;
        sinceNs = System.nanoTime();
      }
    }
    return state;
  }

  /** False if the folder changed while it was read. Only the first version's fault is fatal. */
  private boolean publish(FolderState state, FolderPacker packer, Publisher publisher)
      throws IOException {
    try (TensorMessage version = packer.read(state.folder().toRealPath(), exclusions)) {
      if (!state.equals(FolderState.of(folder, exclusions))) {
        return false;
      }
      latest = OptionalLong.of(publisher.publish(MODEL, version));
      followers = "";
      Terminal.result("published version " + latest.getAsLong());
    } catch (IOException | RuntimeException e) {
      if (!state.equals(FolderState.of(folder, exclusions))) {
        return false;
      }
      if (latest.isEmpty()) {
        throw e;
      }
      Terminal.error("keeping version " + latest.getAsLong() + ": " + Failure.describe(e));
    }
    return true;
  }

  private void showFollowers(Publisher publisher) {
    List<SubscriberInfo> all = publisher.subscribers(MODEL);
    long current = all.stream().filter(one -> one.number().equals(latest)).count();
    String now = current + " of " + Terminal.count(all.size(), "follower");
    if (latest.isPresent() && current > 0 && !now.equals(followers)) {
      followers = now;
      Terminal.result("version " + latest.getAsLong() + " has reached " + now);
    }
  }
}
