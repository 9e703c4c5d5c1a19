package io.tensorferry.cli;

import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Map;

/** The receiving end of the file protocol, for one sender, on a thread of its own. */
final class Receiver {
  private final Conversation sender;
  private final Inbox inbox;
  private String devicePath = "";

  Receiver(Conversation sender, Inbox inbox) {
    this.sender = sender;
    this.inbox = inbox;
  }

  /** Waits for the peer's first message, which must announce a file. */
  Map<String, String> awaitFirstFile() throws InterruptedException {
    sender.awaitEstablished(state -> {});
    sender.send(
        FileProtocol.message(FileProtocol.WELCOME)
            .metadata("version", FileProtocol.VERSION)
            .build());
    return sender.expect(FileProtocol.FILE);
  }

  /** Stores that file and the following ones, until the sender says that it is done. */
  void receiveFiles(Map<String, String> first) throws InterruptedException {
    for (Map<String, String> next = first; !FileProtocol.type(next).equals(FileProtocol.DONE); ) {
      FileProtocol.expect(next, FileProtocol.FILE);
      receiveFile(next);
      next = sender.receiveFields();
    }
  }

  private void receiveFile(Map<String, String> fields) throws InterruptedException {
    String name = FileProtocol.text(fields, "name");
    String format = FileProtocol.text(fields, "format");
    long size = FileProtocol.number(fields, "size");
    FileKind kind = FileKind.named(format);
    if (kind == null) {
      throw new Failure(name + ": the format `" + format + "` is unknown: upgrade the receiver");
    }
    boolean existed;
    try {
      existed =
          (FileProtocol.lists(fields, "digests", FileProtocol.SHA256) && has(name, kind, size))
              || store(name, kind, size);
    } catch (IOException e) {
      throw new Failure("cannot store " + name + ": " + Failure.reason(e), e);
    } catch (Failure e) {
      throw new Failure(name + " was not stored: " + e.getMessage(), e);
    }
    Terminal.result(
        existed
            ? "skipped " + name + " (" + Terminal.size(size) + ", already here)"
            : "received " + name + " (" + Terminal.size(size) + ")");
    TensorMessage.Builder stored =
        FileProtocol.message(FileProtocol.STORED).metadata("existed", Boolean.toString(existed));
    String path = sender.devicePath();
    if (!path.equals(devicePath)) {
      devicePath = path;
      Terminal.result("path: " + path);
      stored.metadata("path", path);
    }
    sender.send(stored.build());
  }

  /** Whether the sender's file is here already. Both ends read their copies at the same time. */
  private boolean has(String name, FileKind kind, long size)
      throws IOException, InterruptedException {
    try (ExistingFile ours = inbox.candidate(name, kind, size)) {
      if (ours == null) {
        return false;
      }
      sender.send(
          FileProtocol.message(FileProtocol.COMPARE)
              .metadata("algorithm", FileProtocol.SHA256)
              .build());
      if (ours.sha256().equals(FileProtocol.text(sender.expect(FileProtocol.DIGEST), "value"))) {
        ours.sync();
        return true;
      }
      inbox.checkOverwrites();
      return false;
    }
  }

  private boolean store(String name, FileKind kind, long size)
      throws IOException, InterruptedException {
    try (Inbox.Arrival arrival = inbox.begin(name, kind, size);
        Progress progress = Progress.start(name, size)) {
      sender.send(FileProtocol.message(FileProtocol.READY).build());
      receiveData(arrival, size, progress);
      return arrival.commit();
    }
  }

  private void receiveData(Inbox.Arrival arrival, long size, Progress progress)
      throws IOException, InterruptedException {
    long offset = 0;
    while (true) {
      try (TensorMessage message = sender.receiveOnHost()) {
        Map<String, String> fields = message.metadata();
        if (FileProtocol.type(fields).equals(FileProtocol.END) && offset == size) {
          return;
        }
        FileProtocol.expect(fields, FileProtocol.DATA);
        if (FileProtocol.number(fields, "offset") != offset) {
          throw FileProtocol.violation("data came out of order");
        }
        if (message.byteSize() > Math.min(size - offset, FileProtocol.MAX_MESSAGE_BYTES)) {
          throw FileProtocol.violation(
              "a message is larger than the rest of the file, or than 16 MiB");
        }
        arrival.append(
            message.tensors().values().stream()
                .filter(tensor -> tensor.byteSize() > 0)
                .map(Tensor::bytes)
                .toArray(ByteBuffer[]::new));
        offset += message.byteSize();
        progress.reach(offset);
      }
    }
  }
}
