package io.tensorferry.cli.files;

import akka.actor.Cancellable;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.Devices;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The sending end of the file protocol, on the caller's thread. */
public final class Sender implements AutoCloseable {
  private final CommandRuntime runtime;
  private final ProtocolChannel receiver;
  private String version = "";
  private boolean receiverDeletes;
  private String devicePath = "";

  /** {@code report} gets a line for people about each file. */
  public record Options(
      TensorDevice from, boolean delete, boolean dryRun, Consumer<String> report) {}

  private Sender(CommandRuntime runtime, ProtocolChannel receiver) {
    this.runtime = runtime;
    this.receiver = receiver;
  }

  /** Returns once a receiver has answered. {@code onState} sees each state of the handshake. */
  public static Sender connect(
      CommandRuntime runtime, Endpoint to, ChannelSettings base, Consumer<ChannelInfo> onState)
      throws InterruptedException {
    ChannelSettings settings =
        base.withMetadata(
            Map.of(FileProtocol.VERSIONS, FileProtocol.VERSION + "," + FileProtocol.FIRST_VERSION));
    ProtocolChannel receiver =
        new ProtocolChannel(
            runtime, "receiver", handler -> runtime.ferry().connect(to, handler, settings));
    try {
      receiver.awaitEstablished(onState);
      Sender sender = new Sender(runtime, receiver);
      sender.awaitWelcome(to);
      return sender;
    } catch (RuntimeException e) {
      receiver.close();
      throw e;
    }
  }

  /** Returns once everything is on the receiver's disk. */
  public void send(Sources sources, Options options) throws IOException, InterruptedException {
    try {
      boolean current = version.equals(FileProtocol.VERSION);
      if (!current) {
        FirstVersion.check(sources, options);
      }
      for (Batch batch : sources.batches()) {
        if (current
            && (batch.isOneUnit() || receiverDeletes || options.delete() || options.dryRun())) {
          sendTogether(batch, options);
        } else {
          for (CheckedFile file : batch.files()) {
            send(file, current ? file.kind() : FirstVersion.kindOf(file), options);
          }
        }
      }
      // A receiver takes a close without this for a failure.
      receiver.send(FileProtocol.message(FileProtocol.DONE).build());
    } catch (IOException | RuntimeException | Error e) {
      receiver.reportError(Failure.describe(e));
      throw e;
    }
  }

  @Override
  public void close() {
    receiver.close();
  }

  private void sendTogether(Batch batch, Options options) throws IOException, InterruptedException {
    Manifest manifest = batch.manifest();
    receiver.send(
        FileProtocol.message(FileProtocol.FOLDER)
            .metadata("name", manifest.folder())
            .metadata("entries", Integer.toString(manifest.entries().size()))
            .metadata("source", manifest.source())
            .metadata("whole", Boolean.toString(manifest.whole()))
            .metadata("delete", Boolean.toString(options.delete()))
            .metadata("dry-run", Boolean.toString(options.dryRun()))
            .build());
    for (Manifest.Entry entry : manifest.entries()) {
      receiver.send(entry.toMessage());
    }
    receiver.expect(FileProtocol.ACCEPTED);
    List<CheckedFile> files = batch.files();
    for (CheckedFile file : files) {
      send(file, file.kind(), options);
    }
    // Or the copy would have the first files of one version and the last of another.
    for (CheckedFile file : files) {
      file.checkUnchanged();
    }
    receiver.send(FileProtocol.message(FileProtocol.COMMIT).build());
    awaitCommitted(options);
  }

  private void awaitCommitted(Options options) throws InterruptedException {
    List<String> kept = new ArrayList<>();
    Map<String, String> answer = receiver.receiveFields();
    while (!FileProtocol.type(answer).equals(FileProtocol.COMMITTED)) {
      if (FileProtocol.type(answer).equals(FileProtocol.KEPT)) {
        kept.add(FileProtocol.text(answer, "name"));
      } else {
        FileProtocol.expect(answer, FileProtocol.DELETED);
        String verb = options.dryRun() ? "would delete " : "deleted ";
        options.report().accept(verb + FileProtocol.text(answer, "name"));
      }
      answer = receiver.receiveFields();
    }
    if (!kept.isEmpty()) {
      Terminal.error(
          "the copy keeps what the source lacks, since `receive` has no --delete: "
              + Names.list(kept));
    }
  }

  private void send(CheckedFile checked, FileKind kind, Options options)
      throws IOException, InterruptedException {
    try (SourceFile file = SourceFile.open(checked)) {
      receiver.send(
          FileProtocol.message(FileProtocol.FILE)
              .metadata("name", file.name())
              .metadata("format", kind.wireName())
              .metadata("size", Long.toString(file.size()))
              .metadata("mode", Integer.toString(checked.mode()))
              .metadata("digests", FileProtocol.SHA256)
              .build());
      options.report().accept(serve(file, options));
    }
  }

  /** Answers the receiver until it has the file, and says what became of it. */
  private String serve(SourceFile file, Options options) throws IOException, InterruptedException {
    Map<String, String> answer = receiver.receiveFields();
    while (FileProtocol.type(answer).equals(FileProtocol.COMPARE)) {
      sendDigest(file, answer);
      answer = receiver.receiveFields();
    }
    long had = 0;
    if (FileProtocol.type(answer).equals(FileProtocol.READY) && !options.dryRun()) {
      had = position(answer, "offset", 0, file);
      file.skipTo(had);
      sendData(file, options.from());
      answer = receiver.receiveFields();
    }
    FileProtocol.expect(answer, FileProtocol.STORED);
    showPaths(answer.get("path"));
    String what = file.name() + " (" + Terminal.size(file.size());
    if (FileProtocol.flag(answer, "existed") || (had > 0 && had == file.size())) {
      return (options.dryRun() ? "would skip " : "skipped ") + what + ", already there)";
    }
    String rest = had > 0 ? ", of which " + Terminal.size(had) + " had arrived)" : ")";
    return (options.dryRun() ? "would send " : "sent ") + what + rest;
  }

  private static long position(
      Map<String, String> fields, String key, long usual, SourceFile file) {
    long position = fields.containsKey(key) ? FileProtocol.number(fields, key) : usual;
    if (position > file.size()) {
      throw FileProtocol.violation("`" + key + "` is beyond the end of the file");
    }
    return position;
  }

  private void sendDigest(SourceFile file, Map<String, String> request)
      throws IOException, InterruptedException {
    String algorithm = FileProtocol.text(request, "algorithm");
    if (!algorithm.equals(FileProtocol.SHA256)) {
      throw FileProtocol.violation("the receiver chose the digest " + algorithm);
    }
    String digest = file.sha256(position(request, "length", file.size(), file));
    file.checkUnchanged();
    receiver.send(FileProtocol.message(FileProtocol.DIGEST).metadata("value", digest).build());
  }

  private void sendData(SourceFile file, TensorDevice from)
      throws IOException, InterruptedException {
    TensorPool pool = runtime.ferry().pool();
    try (Progress progress = Progress.start(file.name(), file.size())) {
      while (file.hasNext()) {
        receiver.send(Devices.move(file.next(pool), pool, from));
        progress.reach(file.offset());
      }
    }
    file.checkUnchanged();
    receiver.send(FileProtocol.message(FileProtocol.END).build());
  }

  /** Says how each end reached its GPU, when that is news. */
  private void showPaths(@Nullable String receiversPath) {
    String path = receiver.devicePath();
    if (!path.equals(devicePath)) {
      devicePath = path;
      Terminal.result("path: " + path);
    }
    if (receiversPath != null) {
      Terminal.result("path at the receiver: " + receiversPath);
    }
  }

  // Any Tensorferry service accepts a channel, and may then stay silent for ever.
  private void awaitWelcome(Endpoint to) throws InterruptedException {
    Duration patience =
        runtime.system().settings().config().getDuration("tensorferry.channel.handshake-timeout");
    Cancellable timer =
        runtime
            .system()
            .scheduler()
            .scheduleOnce(patience, receiver::startClosing, runtime.system().executionContext());
    try {
      Map<String, String> welcome = receiver.expect(FileProtocol.WELCOME);
      version = FileProtocol.text(welcome, "version");
      receiverDeletes = FileProtocol.flag(welcome, "deletes");
      if (!version.equals(FileProtocol.VERSION) && !version.equals(FileProtocol.FIRST_VERSION)) {
        throw FileProtocol.violation("the receiver chose version " + version);
      }
    } catch (Failure e) {
      throw timer.cancel()
          ? e
          : new Failure(to + " does not take files: run `tensorferry receive` there", e);
    } finally {
      timer.cancel();
    }
  }
}
