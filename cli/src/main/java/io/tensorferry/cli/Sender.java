package io.tensorferry.cli;

import akka.actor.Cancellable;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.time.Duration;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The sending end of the file protocol, on the caller's thread. */
final class Sender implements AutoCloseable {
  private final Node node;
  private final Conversation receiver;
  private String devicePath = "";

  private Sender(Node node, Conversation receiver) {
    this.node = node;
    this.receiver = receiver;
  }

  /** Returns once a receiver has answered. {@code onState} sees each state of the handshake. */
  static Sender connect(Node node, Endpoint to, ChannelSettings base, Consumer<ChannelInfo> onState)
      throws InterruptedException {
    ChannelSettings settings =
        base.withMetadata(Map.of(FileProtocol.VERSIONS, FileProtocol.VERSION));
    Conversation receiver =
        new Conversation(node, "receiver", handler -> node.ferry().connect(to, handler, settings));
    try {
      receiver.awaitEstablished(onState);
      Sender sender = new Sender(node, receiver);
      sender.awaitWelcome(to);
      return sender;
    } catch (RuntimeException e) {
      receiver.close();
      throw e;
    }
  }

  /** Returns once the file is on the receiver's disk: true if it was there already. */
  boolean send(SourceFile file, TensorDevice from) throws IOException, InterruptedException {
    try {
      receiver.send(
          FileProtocol.message(FileProtocol.FILE)
              .metadata("name", file.name())
              .metadata("format", file.kind().wireName())
              .metadata("size", Long.toString(file.size()))
              .metadata("digests", FileProtocol.SHA256)
              .build());
      Map<String, String> answer = receiver.receiveFields();
      if (FileProtocol.type(answer).equals(FileProtocol.COMPARE)) {
        sendDigest(file, FileProtocol.text(answer, "algorithm"));
        answer = receiver.receiveFields();
        if (FileProtocol.type(answer).equals(FileProtocol.STORED)) {
          return true;
        }
      }
      FileProtocol.expect(answer, FileProtocol.READY);
      sendData(file, from);
      Map<String, String> stored = receiver.expect(FileProtocol.STORED);
      showPaths(stored.get("path"));
      return "true".equals(stored.get("existed"));
    } catch (IOException | RuntimeException e) {
      receiver.reportError(Failure.describe(e));
      throw e;
    }
  }

  /** Says that every file has been sent. A receiver takes a close without this for a failure. */
  void finish() throws InterruptedException {
    receiver.send(FileProtocol.message(FileProtocol.DONE).build());
  }

  @Override
  public void close() {
    receiver.close();
  }

  private void sendDigest(SourceFile file, String algorithm)
      throws IOException, InterruptedException {
    if (!algorithm.equals(FileProtocol.SHA256)) {
      throw FileProtocol.violation("the receiver chose the digest " + algorithm);
    }
    String digest = file.sha256();
    file.checkUnchanged();
    receiver.send(FileProtocol.message(FileProtocol.DIGEST).metadata("value", digest).build());
  }

  private void sendData(SourceFile file, TensorDevice from)
      throws IOException, InterruptedException {
    TensorPool pool = node.ferry().pool();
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
        node.system().settings().config().getDuration("tensorferry.channel.handshake-timeout");
    Cancellable timer =
        node.system()
            .scheduler()
            .scheduleOnce(patience, receiver::hangUp, node.system().executionContext());
    try {
      String version = FileProtocol.text(receiver.expect(FileProtocol.WELCOME), "version");
      if (!version.equals(FileProtocol.VERSION)) {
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
